#pragma once

#include "cuda/runtime.hpp"

namespace frit::cuda {

/// `y = a @ b` through cuBLASLt, for [batch, m, k] times [batch, k, n], summed in f32. `a` and `b` have one dtype.
/// `y` has dense rows, and that dtype or f32.
void plan_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::cuda
