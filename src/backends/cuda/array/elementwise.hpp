#pragma once

#include "kernels/array/elementwise.hpp"

namespace frit::cuda {

void plan_map(kernels::Map&& map, PlanBuilder& plan);

}  // namespace frit::cuda
