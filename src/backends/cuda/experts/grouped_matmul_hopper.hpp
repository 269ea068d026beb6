#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// Whether this is a Hopper, and the grouped call has many rows for each expert, and dense 16-bit weights.
bool takes_dense_tiles(const Projection& call, const PlanBuilder& plan);
/// For one weight, with no norm and no epilogue.
void plan_dense_tiles(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
