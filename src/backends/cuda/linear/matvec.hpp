#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// False, with nothing planned, if the call has too many rows or a shape that the kernel does not cover.
bool plan_matvec(const Projection& call, PlanBuilder& plan);
/// Wide heads that must each be finished in one block would leave most multiprocessors idle. If this is true, the
/// mat-vec covers the call's bare products.
bool is_quicker_without_rotary(const Projection& call);
/// As `plan_matvec`, for moe_experts in packed block formats: two launches, which read the chosen ids themselves.
bool plan_expert_matvecs(const ops::MoeExperts& op, PlanBuilder& plan);
/// Likewise for head_linear, in one launch.
bool plan_head_matvecs(const ops::HeadLinear& op, PlanBuilder& plan);

}  // namespace frit::cuda
