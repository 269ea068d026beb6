#pragma once

#include "kernels/attention.hpp"

namespace frit::cuda {

/// Many queries without a mask. False, with nothing planned, on another GPU or for another kind of call.
bool plan_attention_ring(const kernels::AttentionCall& call, PlanBuilder& plan);

}  // namespace frit::cuda
