// The gated activations, for the epilogues of products.
#pragma once

#include "cuda/runtime/launch.cuh"
#include "kernels/projection.hpp"

namespace frit::cuda {

__device__ __forceinline__ float times_sigmoid(float x, float of) { return __fdividef(x, 1 + __expf(-of)); }

/// It is not inlined, so that an unrolled epilogue stays as small as SiLU's alone would be.
__device__ __noinline__ inline float rarer_activation(kernels::GatedActivation how, float gate, float up) {
  using enum kernels::Activation;
  if (how.kind == gelu) return gate * normcdff(gate) * up;
  if (how.kind == gelu_tanh) return times_sigmoid(gate, 1.5957691F * (gate + 0.044715F * gate * gate * gate)) * up;
  // These comparisons keep a NaN, as fminf would not.
  if (gate > how.limit) gate = how.limit;
  if (fabsf(up) > how.limit) up = copysignf(how.limit, up);
  return times_sigmoid(gate, float(ops::kSwigluSlope) * gate) * (up + 1);
}

__device__ __forceinline__ float activate(kernels::GatedActivation how, float gate, float up) {
  return how.kind == kernels::Activation::silu ? times_sigmoid(gate, gate) * up : rarer_activation(how, gate, up);
}

/// For a lane's sums from the tensor cores, in which two gates are followed by their ups. The results replace the
/// gates.
template <int kVectors>
__device__ __forceinline__ void activate_all(kernels::GatedActivation how, float (&sums)[kVectors][4]) {
  const auto apply = [&](const auto& function) {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) sums[i / 2][i % 2] = function(sums[i / 2][i % 2], sums[i / 2][2 + i % 2]);
  };
  if (how.kind == kernels::Activation::silu)
    return apply([](float gate, float up) { return times_sigmoid(gate, gate) * up; });
  apply([&](float gate, float up) { return rarer_activation(how, gate, up); });
}

}  // namespace frit::cuda
