#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// The weights are read once for this many rows.
inline constexpr int kFewRows = 16;

/// For block formats, or f16 or bf16. The call is staged, and its epilogue is not the rotary one.
void plan_few_rows(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
