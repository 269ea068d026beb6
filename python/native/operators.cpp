// Calls any operator from its schema. The generated functions of frit._ops give it their arguments in order.
#include "bindings.hpp"
#include "frit/schema.hpp"

namespace frit::python {
namespace {

class Operator {
 public:
  explicit Operator(std::string_view name) : schema_(&find_operator(name)) {
    const auto is_argument = [](const Field& field) { return field.kind != FieldKind::output; };
    const size_t count = std::count_if(schema_->fields.begin(), schema_->fields.end(), is_argument);
    arguments_ = schema_->fields.first(count);
    outputs_ = schema_->fields.subspan(count);
  }

  /// `values` are the inputs and attributes, then `out`.
  nb::any call(const nb::args& values) const {
    if (values.size() != arguments_.size() + 1) throw nb::type_error("wrong number of arguments");
    Call call(*schema_);
    for (size_t i = 0; i < arguments_.size(); ++i) set(call, arguments_[i], values[i]);
    const nb::handle out = values[arguments_.size()];
    set_outputs(call, out);
    {
      const nb::gil_scoped_release released;
      call.run();
    }
    if (!out.is_none() || outputs_.empty()) return nb::borrow<nb::any>(out);
    if (outputs_.size() == 1) return nb::borrow<nb::any>(nb::cast(Tensor(call.tensor(outputs_[0]))));
    nb::list results;
    for (const Field& field : outputs_) results.append(Tensor(call.tensor(field)));
    return nb::borrow<nb::any>(nb::tuple(results));
  }

 private:
  [[noreturn]] void refuse(std::string_view name, nb::handle value, std::string_view expected) const {
    constexpr size_t kShown = 60;
    throw Error(ErrorKind::type, std::string(schema_->name) + ": " + std::string(name) + " is " +
                                     std::string(nb::repr(value).c_str()).substr(0, kShown) + ", expected " +
                                     std::string(expected));
  }

  template <class T>
  T convert(const Field& field, nb::handle value, std::string_view expected) const {
    T result{};
    if (!nb::try_cast(value, result)) refuse(field.name, value, expected);
    return result;
  }

  Scalar to_scalar(const Field& field, nb::handle value) const {
    const nb::object number = nb::hasattr(value, "item") ? value.attr("item")() : nb::borrow(value);
    if (nb::isinstance<nb::bool_>(number)) return number.is(Py_True);
    if (!nb::isinstance<nb::int_>(number)) return convert<double>(field, number, "a number");
    int64_t integer = 0;
    return nb::try_cast(number, integer) ? Scalar(integer)
                                         : Scalar(convert<uint64_t>(field, number, "64 bits at most"));
  }

  Tensor to_input(const Field& field, nb::handle value) const {
    if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
    if (value.is_none() || nb::isinstance<nb::str>(value)) refuse(field.name, value, "a tensor");
    return nb::cast<Tensor>(call_arrays("asarray", value));
  }

  void set(Call& call, const Field& field, nb::handle value) const {
    if (value.is_none() && field.optional) return;
    switch (field.kind) {
      case FieldKind::input: call.set(field, to_input(field, value)); break;
      case FieldKind::updated:
      case FieldKind::output: call.set(field, convert<Tensor>(field, value, "a tensor")); break;
      case FieldKind::boolean: call.set(field, convert<bool>(field, value, "True or False")); break;
      case FieldKind::integer: call.set(field, convert<int64_t>(field, value, "a 64-bit integer")); break;
      case FieldKind::real: call.set(field, convert<double>(field, value, "a number")); break;
      case FieldKind::scalar: call.set(field, to_scalar(field, value)); break;
      case FieldKind::ints: call.set(field, to_shape(convert<Ints>(field, value, "one or more integers"))); break;
      case FieldKind::device: call.set(field, to_device(convert<DeviceLike>(field, value, "a device"))); break;
      case FieldKind::choice: call.set(field, convert<std::string>(field, value, "a string")); break;
      case FieldKind::dtype:
        if (!nb::isinstance<DType>(value)) refuse(field.name, value, "a dtype such as frit.float32");
        call.set(field, nb::cast<DType>(value));
        break;
    }
  }

  void set_outputs(Call& call, nb::handle out) const {
    if (out.is_none()) return;
    if (outputs_.size() == 1) return set(call, outputs_[0], out);
    if (!nb::isinstance<nb::tuple>(out) || nb::len(out) != outputs_.size()) {
      refuse("out", out, "a tuple of " + std::to_string(outputs_.size()) + " tensors");
    }
    for (size_t i = 0; i < outputs_.size(); ++i) set(call, outputs_[i], out[i]);
  }

  const Schema* schema_;
  std::span<const Field> arguments_;
  std::span<const Field> outputs_;
};

}  // namespace

void bind_operators(nb::module_& module) {
  nb::class_<Operator>(module, "Operator").def(nb::init<std::string_view>()).def("__call__", &Operator::call);
  module.def("force_decompositions", force_decompositions);
}

}  // namespace frit::python
