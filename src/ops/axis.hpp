#pragma once

#include "core/fail.hpp"
#include "frit/tensor.hpp"

namespace frit::ops {

/// An axis attribute, checked against `x` and counted from the start.
inline int axis_of(const Tensor& x, int64_t axis) {
  require(axis >= -x.rank() && axis < x.rank(), "axis {} is out of range for shape {}", axis, x.shape());
  return x.checked_axis(static_cast<int>(axis));
}

}  // namespace frit::ops
