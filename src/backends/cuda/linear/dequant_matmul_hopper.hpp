#pragma once

#include "cuda/linear/projection.hpp"

namespace frit::cuda {

/// Several rows by weights in block formats. False, with nothing planned, on another GPU or for another kind of call.
bool plan_dequant_matmul(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
