// From Python's values to the operands of an operator.
#pragma once

#include "bindings.hpp"
#include "frit/schema.hpp"

namespace frit::python {

inline bool is_sequence(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

/// Python's numbers, and NumPy's scalars.
std::optional<Scalar> to_number(nb::handle value);

/// An undefined tensor if the value is nothing like one. An array or a list is copied to the device of the first
/// tensor in the sequence `others`, if there is one.
Tensor to_operand(nb::handle value, nb::handle others, bool takes_number);

bool is_comparison(const Schema& schema);

/// `value`, as it is compared with `other`. An integer beyond 64 bits is otherwise a real number, which may round to
/// the limit of an integer dtype. So against integers it is an infinity.
nb::handle as_compared(nb::handle value, nb::handle other);

}  // namespace frit::python
