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

template <DType kDType>
__device__ float2 widen_pair(uint32_t pair) {
  if (kDType == DType::bf16) return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  return __half22float2(kernels::same_bits<half2>(pair));
}

/// Calls `visit` with f32, f16 or bf16 as its template argument.
__device__ __forceinline__ void with_float_dtype(DType dtype, const auto& visit) {
  if (dtype == DType::f32) return visit.template operator()<DType::f32>();
  if (dtype == DType::f16) return visit.template operator()<DType::f16>();
  visit.template operator()<DType::bf16>();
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

/// Half of a vector, from this column of a row.
template <DType kDType>
__device__ float4 load_four(const std::byte* row, int column) {
  if (kDType == DType::f32) return kernels::load<float4>(row + 4 * column);
  const auto halves = kernels::load<uint2>(row + 2 * column);
  const float2 low = widen_pair<kDType>(halves.x);
  const float2 high = widen_pair<kDType>(halves.y);
  return {low.x, low.y, high.x, high.y};
}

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
