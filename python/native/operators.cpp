// Calls any operator from its schema. The generated functions of frit._ops give it their arguments in order.
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>

#include <bit>

#include "frit/packages.hpp"
#include "frit/random.hpp"
#include "operands.hpp"

namespace frit::python {
namespace {

class Operator {
 public:
  explicit Operator(std::string_view name) : schema_(&find_operator(name)), compares_(is_comparison(*schema_)) {
    const auto is_argument = [](const Field& field) { return field.kind != FieldKind::output; };
    const size_t count = std::count_if(schema_->fields.begin(), schema_->fields.end(), is_argument);
    arguments_ = schema_->fields.first(count);
    outputs_ = schema_->fields.subspan(count);
  }

  std::string_view vendor() const { return schema_->vendor; }

  /// `values` are the inputs and attributes, then `out`.
  nb::any call(const nb::args& values) const {
    Call call = bind(values);
    {
      const ReleasedGil released;
      call.run();
    }
    const nb::handle out = values[arguments_.size()];
    if (!out.is_none() || outputs_.empty()) return nb::borrow<nb::any>(out);
    if (outputs_.size() == 1) return nb::borrow<nb::any>(nb::cast(call.take(outputs_[0])));
    nb::list results;
    for (const Field& field : outputs_) results.append(call.take(field));
    return nb::borrow<nb::any>(nb::tuple(results));
  }

  Plan plan(const nb::args& values) const { return bind(values).plan(); }

  /// The outputs, which have no memory.
  std::vector<Tensor> infer(const nb::args& values) const {
    Call call = bind(values);
    call.infer();
    std::vector<Tensor> described;
    for (const Field& field : outputs_) described.push_back(call.tensor(field));
    return described;
  }

 private:
  Call bind(const nb::args& values) const {
    if (values.size() != arguments_.size() + 1) throw nb::type_error("wrong number of arguments");
    Call call(*schema_);
    try {
      for (size_t i = 0; i < arguments_.size(); ++i) {
        set(call, arguments_[i], compares_ ? as_compared(values[i], values[1 - i]) : nb::handle(values[i]), values);
      }
      set_outputs(call, values[arguments_.size()]);
    } catch (const std::exception& error) {
      if (schema_->communicates) withdraw(call, values, error);
      throw;
    }
    return call;
  }

  void withdraw(Call& call, const nb::args& values, const std::exception& error) const {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].kind == FieldKind::group) set(call, arguments_[i], values[i]);
    }
    const std::runtime_error reason(error.what());
    const ReleasedGil released;
    call.withdraw(reason);
  }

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
    const std::optional<Scalar> number = to_number(nb::hasattr(value, "item") ? value.attr("item")() : value);
    if (!number) refuse(field.name, value, "a number");
    return *number;
  }

  Group to_group(const Field& field, nb::handle value) const {
    if (!nb::isinstance<Group>(value)) refuse(field.name, value, "a frit.Group");
    return nb::cast<Group>(value);
  }

  Tensor to_input(const Field& field, nb::handle value, nb::handle others) const {
    Tensor tensor = to_operand(value, others, field.takes_number);
    if (!tensor) refuse(field.name, value, field.takes_number ? "a tensor or a number" : "a tensor");
    return tensor;
  }

  std::vector<Tensor> to_inputs(const Field& field, nb::handle values) const {
    if (!is_sequence(values)) refuse(field.name, values, "a list of tensors");
    std::vector<Tensor> tensors;
    for (const nb::handle value : values) tensors.push_back(to_input(field, value, values));
    return tensors;
  }

  std::vector<int64_t> to_pairs(const Field& field, nb::handle value) const {
    constexpr std::string_view kExpected = "an integer, a pair of them, or a list of pairs";
    using Pair = std::array<int64_t, 2>;
    const auto given = convert<std::variant<int64_t, Pair, std::vector<Pair>>>(field, value, kExpected);
    if (const auto* one = std::get_if<int64_t>(&given)) return {*one};
    std::vector<int64_t> flat;
    for (const Pair& pair : given.index() == 1 ? std::vector{std::get<1>(given)} : std::get<2>(given)) {
      flat.insert(flat.end(), pair.begin(), pair.end());
    }
    return flat;
  }

  /// An array or a list among the inputs goes to the device of the first tensor in `others`.
  void set(Call& call, const Field& field, nb::handle value, nb::handle others = {}) const {
    if (value.is_none() && field.optional) {
      if (field.kind == FieldKind::integer) call.clear(field);
      return;
    }
    switch (field.kind) {
      case FieldKind::input: call.set(field, to_input(field, value, others)); break;
      case FieldKind::inputs: call.set(field, to_inputs(field, value)); break;
      case FieldKind::pairs: call.set(field, to_pairs(field, value)); break;
      case FieldKind::updated:
      case FieldKind::output: call.set(field, convert<Tensor>(field, value, "a tensor")); break;
      case FieldKind::boolean: call.set(field, convert<bool>(field, value, "True or False")); break;
      case FieldKind::integer: call.set(field, convert<int64_t>(field, value, "a 64-bit integer")); break;
      case FieldKind::real: call.set(field, convert<double>(field, value, "a number")); break;
      case FieldKind::scalar: call.set(field, to_scalar(field, value)); break;
      case FieldKind::ints: call.set(field, to_shape(convert<Ints>(field, value, "one or more integers"))); break;
      case FieldKind::device: call.set(field, to_device(convert<DeviceLike>(field, value, "a device"))); break;
      case FieldKind::group: call.set(field, to_group(field, value)); break;
      case FieldKind::choice: call.set(field, convert<std::string>(field, value, "a string")); break;
      case FieldKind::dtype:
        const std::optional<DType> dtype = find_dtype(value);
        if (!dtype) refuse(field.name, value, "a dtype such as frit.float32, numpy.int8 or 'float16'");
        call.set(field, *dtype);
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
  bool compares_;
  std::span<const Field> arguments_;
  std::span<const Field> outputs_;
};

}  // namespace

void bind_operators(nb::module_& module) {
  const auto run = [](const Plan& plan, uintptr_t workspace, const Stream& stream) {
    plan.run(std::bit_cast<void*>(workspace), plan.workspace_bytes(), stream);
  };
  nb::class_<Plan>(module, "Plan").def_prop_ro("workspace_bytes", &Plan::workspace_bytes).def("run", run, WithoutGil());
  nb::class_<Operator>(module, "Operator")
      .def(nb::init<std::string_view>())
      .def_prop_ro("vendor", &Operator::vendor)
      .def("__call__", &Operator::call)
      .def("plan", &Operator::plan)
      .def("infer", &Operator::infer);
  module.def("described", [](const Ints& shape, DType dtype) { return Tensor::describe(to_shape(shape), dtype); });
  module.def("seed", seed, "value"_a, "Make repeatable, from here on, the random numbers of calls that have no seed.");
  module.def("parse_dtype", parse_dtype);
  module.def("operator_names", [] {
    std::vector<std::string_view> names;
    for (const Schema* schema : operators()) names.push_back(schema->name);
    return names;
  });
  module.def("describe_operators", describe_operators);
  module.def("load_packages", [](const std::filesystem::path& path) {
    std::vector<std::string> vendors;
    for (const Package* package : load_packages(path)) vendors.push_back(package->vendor);
    return vendors;
  });
  module.def("force_decompositions", force_decompositions);
}

}  // namespace frit::python
