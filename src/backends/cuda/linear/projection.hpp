#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// Whether a kernel for the tensor cores takes this call, whose rows are grouped by expert.
bool takes_grouped_projection(const Projection& call);
void plan_grouped_projection(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
