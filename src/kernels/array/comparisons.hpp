// Comparisons of integers that no one dtype holds, which would lose digits in f64.
#pragma once

#include "kernels/array/elementwise.hpp"

namespace frit::kernels {

/// Plans the call if it is one of those. `operands` are the output, then the inputs.
bool plan_mixed_comparison(Function function, Operands operands, MapPlanner planner, PlanBuilder& plan);

}  // namespace frit::kernels
