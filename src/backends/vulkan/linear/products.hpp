// Planning products: the mat-vec for a few tokens, and tiles for more.
#pragma once

#include "kernels/projection.hpp"

namespace frit::vulkan {

using kernels::Epilogue;
using kernels::Projection;

// Each gives false, with nothing planned, for a call that it does not cover.

/// A few tokens, with any norm and epilogue.
bool plan_matvec(const Projection& call, PlanBuilder& plan);
/// Weights in block formats, or with low precision 16-bit ones, on the matrix units. The epilogue is not the rotary
/// one.
bool plan_on_matrix_units(const Projection& call, PlanBuilder& plan);
/// One weight, with no norm and no epilogue.
bool plan_tiles(const Projection& call, PlanBuilder& plan);
/// One weight, with rows that are grouped by expert.
bool plan_grouped_tiles(const Projection& call, PlanBuilder& plan);

/// The experts whose weights a mat-vec's rows meet.
struct Choices {
  int64_t experts = 0;
  /// [tokens, k]. The result has a row for each, and `x` has one for each token or for each choice. Without them, the
  /// rows of `x` take the experts in turn.
  Tensor ids{};
  /// If they are given, the result has a row for each token: the sum of its choices' rows times these.
  Tensor gates{};
};

bool takes_chosen_rows(const Projection& call, Device device);
/// Whether such a call, whose `x` is f32 and contiguous, may also have gates.
bool joins_choices(const Projection& call, int64_t choices_each, Device device);
void plan_chosen_rows(const Projection& call, const Choices& choices, PlanBuilder& plan);

/// `y = a @ b.T`, for [batch, m, k] and [batch, n, k].
void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace frit::vulkan
