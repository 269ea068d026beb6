#pragma once

#include "args/layer.hpp"
#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

/// Rows times up to three weights, with what comes before and after.
struct ProjectionCall {
  Tensor x;
  Tensor norm_weight{};  ///< if given, `x` goes through an RMS norm first
  double eps = 0;
  /// One weight gives `y = product + residual`. Two give `silu_mul` of their products. Three are q, k and v.
  std::vector<Tensor> weights{};
  std::array<Tensor, 3> biases{};
  Tensor residual{};
  Tensor y{};
  /// With three weights: the caches and the rotation.
  const ops::NormQkvRope* attention = nullptr;
};

/// The call with its rows, weights and biases in the layout that the kernels read.
ProjectionCall with_staged_inputs(const ProjectionCall& given, PlanBuilder& plan);

/// False, with nothing planned, if the call has too many rows or a shape that the kernel does not cover.
bool plan_matvec(const ProjectionCall& call, PlanBuilder& plan);

}  // namespace frit::cuda
