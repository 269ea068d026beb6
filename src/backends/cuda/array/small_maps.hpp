#pragma once

#include "kernels/array/elementwise.hpp"

namespace frit::cuda {

/// False, with nothing planned, unless this is one of the products of a few f32 values that a decode step has.
bool plan_small_map(const kernels::Map& map, PlanBuilder& plan);

}  // namespace frit::cuda
