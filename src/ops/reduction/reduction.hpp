#pragma once

#include "args/reduction.hpp"
#include "core/plan_builder.hpp"

namespace frit::ops {

/// `x` as a matrix with one dense row for each result. `axes` is absent for all axes.
FRIT_API Tensor reduction_rows(PlanBuilder& plan, const Tensor& x, const std::optional<Shape>& axes);

inline std::optional<Shape> reduced_axes(const Sum& op) { return op.axis; }
inline std::optional<Shape> reduced_axes(const Max& op) { return op.axis; }
inline std::optional<Shape> reduced_axes(const Argmax& op) {
  return op.axis ? std::optional(Shape{*op.axis}) : std::nullopt;
}

}  // namespace frit::ops
