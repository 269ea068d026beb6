// Eight floats of any dtype, moved with 16-byte accesses.
#pragma once

#include "cuda/runtime/launch.cuh"

namespace frit::cuda {

inline constexpr int kOctet = 8;
inline constexpr int kOctetAlignment = 16;

struct Octet {
  float values[kOctet];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

/// Loading and converting are separate steps, so that several loads can be in flight whatever their dtypes.
struct RawOctet {
  uint4 low{};
  uint4 high{};  ///< for f32 only

  RawOctet() = default;
  __device__ explicit RawOctet(Floats at) : low(*reinterpret_cast<const uint4*>(at.data)) {
    if (at.dtype == DType::f32) high = reinterpret_cast<const uint4*>(at.data)[1];
  }

  __device__ Octet as(DType dtype) const {
    const uint32_t words[kOctet] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Octet octet;
    if (dtype == DType::f32) {
      for (int i = 0; i < kOctet; ++i) octet[i] = __uint_as_float(words[i]);
    } else if (dtype == DType::bf16) {
      for (int i = 0; i < kOctet; ++i)
        octet[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xFFFF0000 : words[i / 2] << 16);
    } else {
      for (int i = 0; i < kOctet; ++i) octet[i] = shared::from_f16(words[i / 2] >> i % 2 * 16);
    }
    return octet;
  }
};

/// Two floats as 16-bit ones, the first in the low half.
__device__ inline uint32_t narrow_pair(DType dtype, float first, float second) {
  return dtype == DType::bf16 ? shared::same_bits<uint32_t>(__floats2bfloat162_rn(first, second))
                              : shared::same_bits<uint32_t>(__floats2half2_rn(first, second));
}

__device__ inline Octet load_octet(Floats at) { return RawOctet(at).as(at.dtype); }

__device__ inline void store_octet(Floats at, const Octet& x) {
  const auto store_halves = [&](DType dtype) {
    *reinterpret_cast<uint4*>(at.data) = {narrow_pair(dtype, x[0], x[1]), narrow_pair(dtype, x[2], x[3]),
                                          narrow_pair(dtype, x[4], x[5]), narrow_pair(dtype, x[6], x[7])};
  };
  if (at.dtype == DType::bf16) return store_halves(DType::bf16);
  if (at.dtype == DType::f16) return store_halves(DType::f16);
  reinterpret_cast<float4*>(at.data)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4*>(at.data)[1] = {x[4], x[5], x[6], x[7]};
}

/// Whether a tensor, if it is there, can be moved in whole octets.
inline bool fits_octets(const Tensor& x) {
  return !x || (x.size(-1) % kOctet == 0 && ops::has_dense_rows(x, kOctetAlignment));
}

}  // namespace frit::cuda
