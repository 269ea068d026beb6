#pragma once

#include "args/rope.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// How many values of a head turn, once the shape rule has run.
inline int64_t rotary_width(const Rope& op) { return op.width.value_or(op.x.size(-1)); }

/// One position for each token of x, as a contiguous vector.
FRIT_API Tensor token_positions(PlanBuilder& plan, const Rope& op);

void check_rotary_width(int64_t width, int64_t dim);

}  // namespace frit::ops
