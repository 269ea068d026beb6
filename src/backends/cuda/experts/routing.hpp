#pragma once

#include "cuda/runtime/runtime.hpp"
#include "kernels/experts.hpp"

namespace frit::cuda {

/// All of moe_permute but its rows. It gives the token of each.
Tensor plan_grouping(const ops::MoePermute& op, PlanBuilder& plan);

}  // namespace frit::cuda
