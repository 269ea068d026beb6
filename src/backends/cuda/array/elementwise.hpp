#pragma once

#include "kernels/array/elementwise.hpp"

namespace frit::cuda {

void plan_map(shared::Map&& map, PlanBuilder& plan);

}  // namespace frit::cuda
