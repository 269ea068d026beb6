#include "operands.hpp"

#include <algorithm>
#include <cmath>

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
  if (!nb::isinstance(value, nb::module_::import_("numpy").attr("generic"))) return std::nullopt;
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

bool is_comparison(const Schema& schema) {
  constexpr std::array kNames{"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"};
  return std::ranges::count(kNames, schema.name) > 0;
}

nb::handle as_compared(nb::handle value, nb::handle other) {
  int64_t small = 0;
  uint64_t large = 0;
  if (!PyLong_CheckExact(value.ptr()) || nb::try_cast(value, small) || nb::try_cast(value, large)) return value;
  const Tensor operand = to_operand(other, {}, true);
  if (!operand || is_float(operand.dtype())) return value;
  static const nb::handle above = nb::float_(HUGE_VAL).release();
  static const nb::handle below = nb::float_(-HUGE_VAL).release();
  return value > nb::int_(0) ? above : below;
}

}  // namespace frit::python
