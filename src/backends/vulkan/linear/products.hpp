// Planning products: the mat-vec for a few tokens, and tiles for more.
#pragma once

#include "core/dispatch/plan_builder.hpp"

namespace frit::vulkan {

/// Results that are the heads of norm_qkv_rope. They turn, if `frequencies` are given, and with a page table `y` is a
/// cache.
struct Heads {
  Tensor positions;
  Tensor frequencies;
  Tensor page_table;
  int64_t dim = 0;
  bool interleaved = false;
};

/// `y = x @ weight.T + bias + residual`
struct Projection {
  Tensor x;
  Tensor weight;
  Tensor y;
  Tensor bias{};
  Tensor residual{};
  /// Only the mat-vec takes the rest. If this is given, `x` goes through an RMS norm first.
  Tensor norm_weight{};
  double eps = 0;
  /// If given, `y` is `silu_mul` of the two products.
  Tensor up_weight{};
  Heads heads{};
};

/// False if there are too many tokens, or they are too long.
bool plan_matvec(const Projection& call, PlanBuilder& plan);

/// Projections of one `x` by weights in block formats, on the matrix units. False if those cannot take them.
bool plan_on_matrix_units(std::span<const Projection> calls, PlanBuilder& plan);

/// False if the rows are too long.
bool plan_tiles(const Projection& call, PlanBuilder& plan);

/// `y = a @ b.T`, for [batch, m, k] and [batch, n, k].
void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::vulkan
