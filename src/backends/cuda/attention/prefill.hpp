#pragma once

#include "kernels/attention.hpp"

namespace frit::cuda {

/// Many queries on the tensor cores, or with `takes_few` any number. False, with nothing planned, if the call is not of
/// that kind.
bool plan_attention_tiles(const kernels::AttentionCall& call, PlanBuilder& plan, bool takes_few = false);

}  // namespace frit::cuda
