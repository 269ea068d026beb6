#include "operands.hpp"

namespace frit::python {
namespace {

nb::object first_tensor(nb::handle values) {
  if (!values.is_valid()) return nb::none();
  for (const nb::handle value : values) {
    if (nb::isinstance<Tensor>(value)) return nb::borrow(value);
  }
  return nb::none();
}

}  // namespace

std::optional<Scalar> to_number(nb::handle value) {
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::bool_>(value)) return value.is(Py_True);
  if (nb::isinstance<nb::int_>(value)) {
    int64_t small = 0;
    uint64_t large = 0;
    if (nb::try_cast(value, small)) return small;
    if (nb::try_cast(value, large)) return large;
    return nb::cast<double>(nb::float_(value));
  }
  if (!nb::isinstance(value, python_function("numpy", "generic"))) return std::nullopt;
  const nb::object plain = value.attr("item")();
  return plain.type().is(value.type()) ? std::nullopt : to_number(plain);
}

Tensor to_operand(nb::handle value, nb::handle others, bool takes_number) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  const std::optional<Scalar> number = to_number(value);
  if (number && takes_number) return Tensor::number(*number);
  const bool is_array =
      nb::hasattr(value, "__array__") || nb::hasattr(value, "__dlpack__") || PyObject_CheckBuffer(value.ptr()) != 0;
  if (!number && !is_array && !is_sequence(value) && PyRange_Check(value.ptr()) == 0) return {};
  return nb::cast<Tensor>(python_function("frit._arrays", "as_operand")(value, first_tensor(others)));
}

}  // namespace frit::python
