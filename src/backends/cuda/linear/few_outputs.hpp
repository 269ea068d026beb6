#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// For a small dense matrix, such as a router, in f32. False, with nothing planned, for any other call.
bool plan_few_outputs(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
