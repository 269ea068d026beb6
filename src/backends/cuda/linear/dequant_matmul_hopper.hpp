#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// For block formats. The call is staged, and its epilogue is not the rotary one.
void plan_dequant_matmul(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
