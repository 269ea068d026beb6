// The arithmetic of a head's norm and rotation. The mat-vec and the kernel for more tokens share it, and each rounding
// is spelled out, so that a token gets the same bits from either.
#pragma once

#include "cuda/runtime/launch.cuh"
#include "kernels/rope.hpp"

namespace frit::cuda {

/// A head's squares are summed in parts of this many neighbours, and then part by part.
inline constexpr int kHeadPart = 16;

/// Each lane has one of the neighbours.
__device__ inline float squares_of_part(float value) { return reduce_lanes(__fmul_rn(value, value), Add(), kHeadPart); }

__device__ inline float head_scale(float squares, int dim, float eps) {
  return rsqrtf(__fadd_rn(__fdividef(squares, dim), eps));
}

/// What a value and its partner are multiplied by, with their norm's weights.
struct RotaryFactors {
  __device__ static kernels::Rotation at(int64_t position, float frequency) {
    return kernels::Rotation::by(__fmul_rn(float(position), frequency));
  }
  __device__ static RotaryFactors of(kernels::Rotation rotation, float magnitude, float2 weights, bool is_second) {
    return {weights.x * (magnitude * rotation.cos), weights.y * magnitude * (is_second ? rotation.sin : -rotation.sin)};
  }
  __device__ float apply(float value, float partner_value) const {
    return __fmaf_rn(partner_value, partner, __fmul_rn(value, own));
  }

  float own;
  float partner;
};

}  // namespace frit::cuda
