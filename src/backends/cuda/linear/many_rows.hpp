// Products of many rows through cuBLASLt. Both take a staged call, whose epilogue is not the rotary one.
#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// In 16 bits, for dense weights that have those or for block formats, which are rounded to bf16.
void plan_narrow_products(const Projection& call, PlanBuilder& plan);
/// For one weight and no norm, in f32. A block format is rounded to TF32.
void plan_wide_product(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
