#pragma once

#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

/// `y = a @ b` through cuBLASLt, for [batch, m, k] times [batch, k, n]. `a` and `b` have one dtype, and `y` has dense
/// rows. Reals are summed in f32 or f64, and `y` has their dtype or f32. For i8 it has i32.
void plan_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

/// `y += a @ b`.
void plan_added_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

/// `y = a @ b` for f32, on the tensor cores. The operands are rounded to TF32, which has three more bits than bf16.
void plan_tf32_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::cuda
