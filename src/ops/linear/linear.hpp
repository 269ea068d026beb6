#pragma once

#include "args/linear.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// Checks a weight and its bias against the rows of `x`, and returns the shape of the product.
Shape check_projection(const Check& check, const Tensor& x, const Tensor& weight, const Tensor& bias);

/// A product as [batch, m, k] times [batch, k, n] into [batch, m, n].
struct BatchedProduct {
  Tensor a;
  Tensor b;
  Tensor y;
};

/// The whole of a matmul, as the fewest batched products that its strides allow. For kernels: `y` has dense rows.
FRIT_API std::vector<BatchedProduct> batched_products(PlanBuilder& plan, const Tensor& x1, const Tensor& x2,
                                                      const Tensor& y);

}  // namespace frit::ops
