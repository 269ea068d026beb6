#pragma once

#include "kernels/attention.hpp"

namespace frit::cuda {

/// Many queries on the tensor cores. False, with nothing planned, if the call is not of that kind.
bool plan_attention_tiles(const kernels::AttentionCall& call, PlanBuilder& plan);

}  // namespace frit::cuda
