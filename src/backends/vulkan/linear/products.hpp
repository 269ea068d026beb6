// Planning products: the mat-vec for a few tokens, and tiles for more.
#pragma once

#include "kernels/projection.hpp"

namespace frit::vulkan {

using kernels::Epilogue;
using kernels::Projection;

// Each gives false, with nothing planned, for a call that it does not cover.

/// A few tokens, with any norm and epilogue.
bool plan_matvec(const Projection& call, PlanBuilder& plan);
/// Weights in block formats, on the matrix units. The epilogue stores or adds a residual.
bool plan_on_matrix_units(const Projection& call, PlanBuilder& plan);
/// One weight, with no norm and no epilogue.
bool plan_tiles(const Projection& call, PlanBuilder& plan);

/// `y = a @ b.T`, for [batch, m, k] and [batch, n, k].
void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::vulkan
