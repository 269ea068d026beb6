#pragma once

#include "kernels/attention.hpp"

namespace frit::cuda {

/// Few queries over 16-bit keys, without a mask. False, with nothing planned, if the call is not of that kind.
bool plan_attention_heads(const kernels::AttentionCall& call, PlanBuilder& plan);

}  // namespace frit::cuda
