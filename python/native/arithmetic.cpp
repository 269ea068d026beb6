// Python's arithmetic, comparison and in-place operators on tensors.
#include "frit/schema.hpp"
#include "operands.hpp"

namespace frit::python {
namespace {

/// The operator on its first inputs, with its other arguments at their defaults.
Tensor apply(const Schema& schema, std::initializer_list<std::reference_wrapper<const Tensor>> inputs,
             const Tensor* out = nullptr) {
  const ReleasedGil released;
  Call call(schema);
  const Field* field = schema.fields.data();
  for (const Tensor& input : inputs) call.set(*field++, input);
  if (out != nullptr) call.set(schema.fields.back(), *out);
  call.run();
  return call.take(schema.fields.back());
}

/// As in NumPy, the operand may overlap `x`, and the result may be of a wider dtype of the same kind.
void apply_in_place(const Schema& schema, const Tensor& x, const Tensor& operand) {
  const bool is_elementwise = schema.fields[0].takes_number;
  DType dtype = result_type(std::array{x, operand});
  if (schema.name == "divide" && !is_float(dtype)) dtype = DType::f64;
  if (is_float(dtype) != is_float(x.dtype()) || is_integer(dtype) != is_integer(x.dtype())) {
    throw Error(ErrorKind::type, std::string(schema.name) + ": the result is " + std::string(name(dtype)) +
                                     ", which cannot be stored in place in " + std::string(name(x.dtype())));
  }
  if (is_elementwise && dtype == x.dtype() && !may_overlap(x, operand)) return void(apply(schema, {x, operand}, &x));
  const Tensor result = apply(schema, {x, operand});
  if (result.shape() != x.shape()) {
    throw Error(ErrorKind::value, std::string(schema.name) + ": the result has shape " + result.shape().str() +
                                      ", which cannot be stored in place in " + x.shape().str());
  }
  apply(find_operator("assign"), {x, result});
}

enum class Form : uint8_t { plain, reflected, in_place };

void bind_binary(TensorClass& tensor, const std::string& method, const char* name, Form form) {
  const Schema& schema = find_operator(name);
  const auto call = [&schema, form, compares = is_comparison(schema)](Self x, nb::handle other) -> nb::object {
    if (compares) other = as_compared(other, x.h);
    std::optional<Tensor> converted;
    const Tensor& operand =
        nb::isinstance<Tensor>(other)
            ? nb::cast<const Tensor&>(other)
            : converted.emplace(to_operand(other, nb::make_tuple(x.h), schema.fields[0].takes_number));
    if (!operand) return nb::borrow(Py_NotImplemented);
    if (form == Form::plain) return nb::cast(apply(schema, {*x.p, operand}));
    if (form == Form::reflected) return nb::cast(apply(schema, {operand, *x.p}));
    apply_in_place(schema, *x.p, operand);
    return nb::borrow(x.h);
  };
  const std::string signature = "def " + method + "(self, other: object, /) -> Tensor";
  tensor.def(method.c_str(), call, nb::arg().none(), nb::sig(signature.c_str()));
}

}  // namespace

void bind_arithmetic(TensorClass& tensor) {
  using Names = std::initializer_list<std::pair<std::string, const char*>>;
  for (const auto& [method, name] : Names{{"add", "add"},
                                          {"sub", "subtract"},
                                          {"mul", "multiply"},
                                          {"truediv", "divide"},
                                          {"floordiv", "floor_divide"},
                                          {"mod", "remainder"},
                                          {"pow", "pow"},
                                          {"matmul", "matmul"},
                                          {"and", "bitwise_and"},
                                          {"or", "bitwise_or"},
                                          {"xor", "bitwise_xor"},
                                          {"lshift", "bitwise_left_shift"},
                                          {"rshift", "bitwise_right_shift"}}) {
    bind_binary(tensor, "__" + method + "__", name, Form::plain);
    bind_binary(tensor, "__r" + method + "__", name, Form::reflected);
    bind_binary(tensor, "__i" + method + "__", name, Form::in_place);
  }
  for (const auto& [method, name] : Names{{"eq", "equal"},
                                          {"ne", "not_equal"},
                                          {"lt", "less"},
                                          {"le", "less_equal"},
                                          {"gt", "greater"},
                                          {"ge", "greater_equal"}}) {
    bind_binary(tensor, "__" + method + "__", name, Form::plain);
  }
  for (const auto& [method, name] :
       Names{{"neg", "negative"}, {"pos", "copy"}, {"abs", "abs"}, {"invert", "bitwise_invert"}}) {
    tensor.def(("__" + method + "__").c_str(),
               [&schema = find_operator(name)](const Tensor& x) { return apply(schema, {x}); });
  }
  // `==` is elementwise, so a tensor cannot be a key.
  tensor.attr("__hash__") = nb::none();
  const auto ufunc = [](Self /*x*/, const nb::args& arguments, const nb::kwargs& options) {
    return python_function("frit._arrays", "call_ufunc")(*arguments, **options);
  };
  const auto contains = [](Self x, nb::handle value) {
    const Tensor operand = to_operand(as_compared(value, x.h), nb::make_tuple(x.h), true);
    if (!operand) return false;
    const Tensor matches = apply(find_operator("equal"), {*x.p, operand});
    return static_cast<bool>(nb::bool_(nb::cast(apply(find_operator("any"), {matches}))));
  };
  tensor.def("__array_ufunc__", ufunc).def("__contains__", contains, "value"_a.none());
}

}  // namespace frit::python
