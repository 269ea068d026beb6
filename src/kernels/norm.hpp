// The norms as one problem.
#pragma once

#include "args/activation.hpp"
#include "args/norm.hpp"
#include "kernels/binding.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

/// Matrices with dense rows, and dense vectors. `residual`, `sum`, `weight` and `bias` may be absent.
struct NormCall {
  /// `bias`, with a row for each of `x`.
  Rows bias_rows(const Run& run) const { return {floats(run, bias), bias && bias.rank() == 2 ? bias.stride(0) : 0}; }

  Tensor x;
  Tensor residual;
  Tensor weight;
  /// It is added last, and may be a matrix.
  Tensor bias;
  Tensor y;
  Tensor sum;
  float eps = 0;
  /// Subtract each row's mean first.
  bool centred = false;
};

template <class Op, void (*Planner)(const NormCall&, PlanBuilder&)>
bool plan_norm(const Op& op, PlanBuilder& plan) {
  // A kernel reads these as f32, or in the dtype of x.
  const auto vector = [&](const Tensor& given) {
    return ops::dense_rows(plan, given.dtype() == op.x.dtype() ? given : ops::widened(plan, given));
  };
  NormCall call;
  call.x = ops::input_rows(plan, op.x);
  call.weight = vector(op.weight);
  call.y = ops::output_rows(plan, op.y);
  call.eps = static_cast<float>(op.eps);
  if constexpr (std::is_same_v<Op, ops::AddRmsNorm>) {
    call.residual = ops::input_rows(plan, op.residual);
    call.sum = ops::output_rows(plan, op.sum);
  }
  if constexpr (std::is_same_v<Op, ops::RmsNormAdd>) call.bias = ops::input_rows(plan, op.residual);
  if constexpr (std::is_same_v<Op, ops::LayerNorm>) {
    call.bias = vector(op.bias);
    call.centred = true;
  }
  Planner(call, plan);
  return true;
}

/// Only `x` and `y` are set.
inline NormCall softmax_rows(const ops::Softmax& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  NormCall call;
  call.x = ops::input_rows(plan, op.x.swap_axes(axis, -1));
  call.y = ops::output_rows(plan, op.y.swap_axes(axis, -1));
  return call;
}

}  // namespace frit::kernels
