#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// False, with nothing planned, if the call has too many rows or a shape that the kernel does not cover.
bool plan_matvec(const Projection& call, PlanBuilder& plan);
/// The same for moe_experts in packed block formats: two launches, which read the chosen ids themselves.
bool plan_expert_matvecs(const ops::MoeExperts& op, PlanBuilder& plan);

}  // namespace frit::cuda
