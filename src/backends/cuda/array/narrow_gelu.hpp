#pragma once

#include "kernels/array/elementwise.hpp"

namespace frit::cuda {

/// False, with nothing planned, unless this is a GELU of dense, aligned lines of 16-bit floats.
bool plan_narrow_gelu(const kernels::Map& map, PlanBuilder& plan);

}  // namespace frit::cuda
