#pragma once

#include "args/scatter.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// What is written along one axis of a target.
struct Scatter {
  /// i64 or u64, with the target's rank. They broadcast to the values.
  Tensor indices;
  /// They have the target's shape, but on the axis.
  Tensor values;
  int axis;
  /// That of the target's axis.
  int64_t extent;

  /// From the arguments of an operator, with the values converted to `dtype`. They share no memory with `target`.
  FRIT_API static Scatter of(PlanBuilder& plan, const Tensor& target, const Tensor& indices, const Tensor& values,
                             int64_t axis, DType dtype);
  /// Brings the writes to each entry together, and keeps their order. Gives the indices counted from the start.
  FRIT_API Tensor sort(PlanBuilder& plan);
};

/// Starts the output as a copy of x, unless it is x.
FRIT_API void start_sums(const ScatterAdd& op, PlanBuilder& plan);

}  // namespace frit::ops
