// One span of 16 rows in a block format, by tokens in 8 bits, on the tensor cores. Every rounding is that of the
// mat-vec's `multiply_span`.
#pragma once

#include "cuda/linear/spans.cuh"
#include "cuda/linear/token_octets.hpp"

namespace frit::cuda {

/// A lane's share of the next octets: the groups of a span, and the quants of half of one.
template <int kOctets>
struct HeldOctets {
  uint4 quants[kOctets][2];
  float4 groups[kOctets];

  __device__ __forceinline__ void load_groups(const RoundedOctet* from) {
    for (int octet = 0; octet < kOctets; ++octet) groups[octet] = from[octet].groups[0][lane()];
  }
  __device__ __forceinline__ void load_quants(const RoundedOctet* from, int pair) {
    for (int octet = 0; octet < kOctets; ++octet) quants[octet][pair % 2] = from[octet].quants[pair][lane()];
  }
};

/// `kIntegerBase` plus the products over 16 or 32 columns: starting from its bits saves a conversion. The weights are
/// [half of the group, panel].
template <bool kIsSigned, int kHalves>
__device__ __forceinline__ float4 lifted_dots(const uint32_t (*weights)[2], const uint32_t* x) {
  const int base = __float_as_int(kIntegerBase);
  int4 d;
#define FRIT_MMA(depth, type, operands, ...)                                                                           \
  asm("mma.sync.aligned.m16n8k" depth ".row.col.s32." type ".s8.s32 {%0, %1, %2, %3}, " operands ", {%4, %4, %4, %4};" \
      : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)                                                                     \
      : "r"(base), "r"(weights[0][0]), "r"(weights[0][1]), __VA_ARGS__)
#define FRIT_EITHER_DEPTH(type)                                                                                        \
  if constexpr (kHalves == 1) {                                                                                        \
    FRIT_MMA("16", type, "{%5, %6}, {%7}", "r"(x[0]));                                                                 \
  } else {                                                                                                             \
    FRIT_MMA("32", type, "{%5, %6, %7, %8}, {%9, %10}", "r"(weights[1][0]), "r"(weights[1][1]), "r"(x[0]), "r"(x[1])); \
  }
  if constexpr (kIsSigned) {
    FRIT_EITHER_DEPTH("s8")
  } else {
    FRIT_EITHER_DEPTH("u8")
  }
#undef FRIT_EITHER_DEPTH
#undef FRIT_MMA
  return {__int_as_float(d.x), __int_as_float(d.y), __int_as_float(d.z), __int_as_float(d.w)};
}

/// The two panels follow each other at `unit`, in shared memory, where the octets' `groups` and the codebooks are too.
/// As it is done with each part of `x`, it loads what follows in the span's `own` octets, and then in the `next`.
template <class Format, int kOctets>
__device__ __forceinline__ void multiply_octets(std::byte* unit, const float4* groups, const uint32_t* codebooks,
                                                HeldOctets<kOctets>& x, const RoundedOctet* own,
                                                const RoundedOctet* next, float (&sums)[kOctets][4]) {
  constexpr int kHalves = Format::kGroup / 16;
  constexpr bool kIsSigned = !Format::kHasMin;
  const unsigned quarter = threadIdx.x % 4;
#pragma unroll
  for (int group = 0; group < kSpanValues / kGroupValues; ++group) {
    const int first = group * kGroupValues % Format::kValues;
    const int lift = lift_of<Format>(group);
    const auto block = [&](int side) {
      return StagedBlock<Format>(unit + side * Span<Format>::kBytes, group * kGroupValues / Format::kValues, codebooks);
    };
    uint32_t weights[2][2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto operand = [&](uint32_t four) {
        return kIsSigned ? (four + (128 - Format::kZero) * 0x01010101U) ^ 0x80808080U : four << lift;
      };
      const uint2 quants = quants_of_panels<Format>(unit, group * kGroupValues + 16 * half, codebooks);
      weights[half][0] = operand(quants.x);
      weights[half][1] = operand(quants.y);
    }
#pragma unroll
    for (int half = 0; half < 2; half += kHalves) {
      const int index = (first + 16 * half) / Format::kGroup;
      float scales[2];
      float mins[2];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        scales[side] = Format::scale(block(side), index) * (1.0F / (1 << lift));
        if constexpr (Format::kHasMin) mins[side] = Format::min(block(side), index);
      }
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        const uint4& pair = x.quants[octet][group / 2 % 2];
        const uint32_t inputs[] = {group % 2 == 0 ? pair.x : pair.z, group % 2 == 0 ? pair.y : pair.w};
        const float4 lifted = lifted_dots<kIsSigned, kHalves>(weights + half, inputs + half);
        float4 record = groups[octet * kWarp + 4 * group + quarter];
        if constexpr (Format::kHasMin && kHalves == 1) {
          const uint32_t ones[][2] = {{0x01010101, 0x01010101}};
          const float4 of_half = lifted_dots<false, 1>(ones, inputs + half);
          record.z = of_half.x - kIntegerBase, record.w = of_half.y - kIntegerBase;
        }
        const float dots[] = {lifted.x, lifted.y, lifted.z, lifted.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float scale = scales[i / 2];
          // A scale has few bits, so its product with the base is exact, unless it is an MXFP4's and overflows.
          float product = std::is_same_v<Format, MXFP4> ? __fmul_rn(dots[i] - kIntegerBase, scale)
                                                        : fmaf(dots[i], scale, -kIntegerBase * scale);
          if constexpr (Format::kHasMin) product = fmaf(-mins[i / 2], i % 2 == 0 ? record.z : record.w, product);
          sums[octet][i] = fmaf(product, i % 2 == 0 ? record.x : record.y, sums[octet][i]);
        }
      }
    }
    if (group % 2 == 1) x.load_quants(group < 4 ? own : next, (group / 2 + 2) % 4);
  }
}

}  // namespace frit::cuda
