// Dtypes, and the other libraries' values that stand for them.
#include "operands.hpp"

namespace frit::python {
namespace {

DType result_type_of(const nb::args& values) {
  std::vector<Tensor> operands;
  for (const nb::handle value : values) {
    const std::optional<DType> dtype = nb::isinstance<Tensor>(value) ? std::nullopt : find_dtype(value);
    operands.push_back(dtype ? Tensor::describe({}, *dtype) : to_operand(value, {}, true));
    if (!operands.back()) throw nb::type_error("result_type takes tensors, dtypes and numbers");
  }
  if (operands.empty()) throw nb::type_error("result_type needs an argument");
  return result_type(operands);
}

}  // namespace

std::optional<DType> find_dtype(nb::handle value) {
  if (nb::isinstance<DType>(value)) return nb::cast<DType>(value);
  return nb::cast<std::optional<DType>>(python_function("frit._data_types", "find_dtype")(value));
}

DType to_dtype(nb::handle value) {
  if (nb::isinstance<DType>(value)) return nb::cast<DType>(value);
  return nb::cast<DType>(python_function("frit._data_types", "as_dtype")(value));
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType", "An element type, or a block format of GGUF.");
  for (const DTypeInfo& each : kDTypes) dtypes.value(std::string(each.python_name).c_str(), each.dtype);
  const auto equal = [](DType dtype, nb::handle other) { return find_dtype(other) == dtype; };
  const auto in_numpy = [](DType dtype) { return python_function("frit._data_types", "numpy_dtype")(dtype); };
  dtypes.def("__eq__", equal, "other"_a.none(), nb::sig("def __eq__(self, other: object) -> typing.Any"))
      .def_prop_ro("__numpy_dtype__", in_numpy);
  module.def("result_type", result_type_of,
             "The dtype that elementwise operators bring these tensors, dtypes and numbers to.");
}

}  // namespace frit::python
