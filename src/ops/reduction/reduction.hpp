#pragma once

#include "args/reduction.hpp"

namespace frit::ops {

/// One bit for each axis of x that the operator reduces.
unsigned reduced_axes(const auto& op) {
  if constexpr (std::is_same_v<decltype(op.axis), std::optional<int64_t>>) {
    return op.axis ? 1U << op.x.checked_axis(*op.axis) : op.x.checked_axes({});
  } else {
    return op.x.checked_axes(op.axis);
  }
}

}  // namespace frit::ops
