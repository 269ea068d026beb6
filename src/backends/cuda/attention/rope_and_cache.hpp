// What norm_qkv_rope does after its products: it rotates queries and keys, and stores keys and values.
#pragma once

#include "args/layer.hpp"
#include "cuda/runtime/runtime.hpp"
#include "kernels/paging.hpp"

namespace frit::cuda {

inline constexpr int64_t kMaxRotaryTokens = 65535;

struct Rotary {
  static bool covers(const ops::NormQkvRope& op);
  /// The call with its small tensors contiguous, as `bind` needs them.
  static ops::NormQkvRope staged(ops::NormQkvRope op, PlanBuilder& plan);
  static Rotary bind(const Run& run, const ops::NormQkvRope& op);

  int dim;
  bool interleaved;
  int pairs;
  float magnitude;
  kernels::Floats frequencies;
  kernels::Indices positions;
  int tokens_per_sequence;
  kernels::Paging paging;
  kernels::Cache caches[2];
};

/// All of that in one launch. `products` are those of q, k and v: contiguous f32, with a row for each of at
/// most `kMaxRotaryTokens`.
void plan_rotary(const ops::NormQkvRope& op, std::span<const Tensor> products, PlanBuilder& plan);

}  // namespace frit::cuda
