// e4m3 floats, four to a word.
#pragma once

#include "cuda/runtime/launch.cuh"

namespace frit::cuda {

/// As f16s, which hold them exactly: the first two, and the last two.
__device__ __forceinline__ uint2 widen_e4m3(uint32_t four) {
#if __CUDA_ARCH__ >= 890
  uint2 pairs;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high;}"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(four));
  return pairs;
#else
  // A NaN's ones carry into the top bit of the exponent.
  const auto widen = [](uint32_t high_bytes) {
    const uint32_t sizes = high_bytes >> 1 & 0x3F803F80;
    const uint32_t halves = (high_bytes & 0x80008000) | sizes | ((sizes + 0x00800080) & 0x40004000);
    return kernels::same_bits<uint32_t>(
        __hmul2(kernels::same_bits<half2>(halves), __float2half2_rn(kernels::kE4m3OverF16)));
  };
  return {widen(__byte_perm(four, 0, 0x1404)), widen(__byte_perm(four, 0, 0x3424))};
#endif
}

__device__ __forceinline__ uint4 widen_e4m3(uint2 eight) {
  const uint2 low = widen_e4m3(eight.x);
  const uint2 high = widen_e4m3(eight.y);
  return {low.x, low.y, high.x, high.y};
}

__device__ __forceinline__ uint32_t narrow_to_e4m3(const float* four) {
  uint32_t codes = 0;
#if __CUDA_ARCH__ >= 890
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; "
      "mov.b32 %0, {low, high};}"
      : "=r"(codes)
      : "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]));
#else
  for (int i = 0; i < 4; ++i) codes |= uint32_t{kernels::to_e4m3(four[i])} << 8 * i;
#endif
  return codes;
}

}  // namespace frit::cuda
