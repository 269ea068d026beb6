#pragma once

#include "cpu/runtime/kernel.hpp"

namespace frit::cpu {

/// One product of the input with a weight [rows, columns].
struct Product {
  Tensor weight;
  Tensor bias;
  Tensor y;
  /// If given, `y` is `silu_mul` of the product with `weight` and the product with this.
  Tensor up_weight{};
  Tensor residual{};
};

/// Multiplies `x` [..., columns] by every weight. They share one rounding of `x`, and one parallel loop.
/// With `counts`, the rows of `x` are grouped by expert, and each weight and bias holds those of every expert in turn.
void plan_projection(PlanBuilder& plan, const Tensor& x, std::vector<Product> products, const Tensor& counts = {});

}  // namespace frit::cpu
