// Eight floats of any dtype, moved with 16-byte accesses.
#pragma once

#include "cuda/runtime/launch.cuh"

namespace frit::cuda {

inline constexpr int kVec8 = 8;
inline constexpr int kVec8Alignment = 16;

struct Vec8 {
  float values[kVec8];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

/// Loading and converting are separate steps, so that several loads can be in flight whatever their dtypes.
struct RawVec8 {
  uint4 low{};
  uint4 high{};  ///< for f32 only

  RawVec8() = default;
  __device__ explicit RawVec8(Floats at) : low(*reinterpret_cast<const uint4*>(at.data)) {
    if (at.dtype == DType::f32) high = reinterpret_cast<const uint4*>(at.data)[1];
  }

  __device__ Vec8 as(DType dtype) const {
    const uint32_t words[kVec8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Vec8 vector;
    if (dtype == DType::f32) {
      for (int i = 0; i < kVec8; ++i) vector[i] = __uint_as_float(words[i]);
    } else if (dtype == DType::bf16) {
      for (int i = 0; i < kVec8; ++i)
        vector[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xFFFF0000 : words[i / 2] << 16);
    } else {
      for (int i = 0; i < kVec8; ++i) vector[i] = kernels::from_f16(words[i / 2] >> i % 2 * 16);
    }
    return vector;
  }
};

/// Two floats as 16-bit ones, the first in the low half.
__device__ inline uint32_t narrow_pair(DType dtype, float first, float second) {
  return dtype == DType::bf16 ? kernels::same_bits<uint32_t>(__floats2bfloat162_rn(first, second))
                              : kernels::same_bits<uint32_t>(__floats2half2_rn(first, second));
}

/// Powers of two that take values of up to some magnitude to the top of f16's range, and back.
struct HalfScale {
  __device__ explicit HalfScale(float magnitude) {
    const uint32_t exponent = ::min(::max(__float_as_uint(magnitude) >> 23, 15U), 254U);
    forth = __uint_as_float((268 - exponent) << 23);
    back = __uint_as_float((exponent - 14) << 23);
  }

  float forth;
  float back;
};

__device__ inline Vec8 load_vec8(Floats at) { return RawVec8(at).as(at.dtype); }

__device__ inline void store_vec8(Floats at, const Vec8& x) {
  const auto store_halves = [&](DType dtype) {
    *reinterpret_cast<uint4*>(at.data) = {narrow_pair(dtype, x[0], x[1]), narrow_pair(dtype, x[2], x[3]),
                                          narrow_pair(dtype, x[4], x[5]), narrow_pair(dtype, x[6], x[7])};
  };
  if (at.dtype == DType::bf16) return store_halves(DType::bf16);
  if (at.dtype == DType::f16) return store_halves(DType::f16);
  reinterpret_cast<float4*>(at.data)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4*>(at.data)[1] = {x[4], x[5], x[6], x[7]};
}

/// Whether a tensor, if it is there, can be moved in whole vectors.
inline bool fits_vec8(const Tensor& x) {
  return !x || (x.size(-1) % kVec8 == 0 && ops::has_dense_rows(x, kVec8Alignment));
}

}  // namespace frit::cuda
