// Planning products: the mat-vec for a few tokens, and tiles for more.
#pragma once

#include "kernels/projection.hpp"

namespace frit::vulkan {

using kernels::Epilogue;
using kernels::Projection;

// Each gives false, with nothing planned, for a call that it does not cover.

/// A few tokens, with any norm and epilogue.
bool plan_matvec(const Projection& call, PlanBuilder& plan);
/// Weights in block formats, or with low precision 16-bit ones, on the matrix units. The epilogue stores or adds a
/// residual.
bool plan_on_matrix_units(const Projection& call, PlanBuilder& plan);
/// One weight, with no norm and no epilogue.
bool plan_tiles(const Projection& call, PlanBuilder& plan);
/// One weight, with rows that are grouped by expert.
bool plan_grouped_tiles(const Projection& call, PlanBuilder& plan);

/// The mat-vec can also give a row for each of the `expert_ids`, by that expert's weights. `x` then has a row for each
/// token, or for each choice.
bool takes_chosen_rows(const Projection& call, Device device);
void plan_chosen_rows(const Projection& call, const Tensor& expert_ids, int64_t experts, PlanBuilder& plan);

/// `y = a @ b.T`, for [batch, m, k] and [batch, n, k].
void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::vulkan
