// The arithmetic operators of C++, for a tensor with another or with a number. A tailored build has those whose
// operators it has.
#pragma once

#include "frit/ops/elementwise.hpp"

namespace frit {

#if __has_include("frit/ops/add.h")
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
#endif
#if __has_include("frit/ops/subtract.h")
inline Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
#endif
#if __has_include("frit/ops/multiply.h")
inline Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
#endif
#if __has_include("frit/ops/divide.h")
inline Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
#endif
#if __has_include("frit/ops/negative.h")
inline Tensor operator-(const Tensor& x) { return negative(x); }
#endif

}  // namespace frit
