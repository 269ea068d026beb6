// Reading a token and rounding it, span by span. The mat-vec and the kernel for few rows both do it with this code, and
// add up their products in the same order, so a row has the same bits alone and in company.
#pragma once

#include "cuda/linear/packed_layout.hpp"
#include "cuda/linear/products.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {

/// A row's spans are cut into this many ways. Each way is summed in order, and then the ways are.
inline constexpr int kWays = 8;

FRIT_ANYWHERE int spans_of_way(int spans) { return (spans + kWays - 1) / kWays; }

/// Two sums in that order, of `terms_of(span)`.
__device__ __forceinline__ float2 add_spans(int spans, const auto& terms_of) {
  const int way_spans = spans_of_way(spans);
  float2 ways[kWays] = {};
  const auto add = [](float2& sums, float2 terms) { sums.x += terms.x, sums.y += terms.y; };
#pragma unroll 1
  for (int i = 0; i < way_spans; ++i) {
#pragma unroll
    for (int way = 0; way < kWays; ++way)
      add(ways[way], way * way_spans + i < spans ? terms_of(way * way_spans + i) : float2{});
  }
  for (int way = 1; way < kWays; ++way) add(ways[0], ways[way]);
  return ways[0];
}

/// This many values share a scale when they are rounded to 8 bits.
inline constexpr int kGroupValues = 32;

/// A lane's part of two spans, which its warp holds whole. They go together so that each hides the other's shuffles.
struct SpanPair {
  /// Times the norm's weight.
  Vec8 values[2];
  unsigned columns[2];
  /// Of each whole span before that, if there is a norm.
  float squares[2];
};

__device__ __forceinline__ void for_both(const auto& visit) { visit(0), visit(1); }

/// Calls `take` with this lane's vectors from the column `first` on, `step` apart. It loads `kAtOnce` of them together.
/// The second of the last pair may lie at `end` or beyond.
template <bool kIsNormed, int kAtOnce>
__device__ __forceinline__ void read_spans(Floats x, Floats norm_weight, unsigned columns, unsigned first,
                                           unsigned step, unsigned end, const auto& take) {
#pragma unroll 1
  for (; first < end; first += kAtOnce * step) {
    RawVec8 raw[kAtOnce];
    RawVec8 raw_weights[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k * step >= columns) continue;
      raw[k] = RawVec8(x + (first + k * step));
      if (kIsNormed) raw_weights[k] = RawVec8(norm_weight + (first + k * step));
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; k += 2) {
      SpanPair pair{{raw[k].as(x.dtype), raw[k + 1].as(x.dtype)}, {first + k * step, first + (k + 1) * step}, {}};
      if (pair.columns[0] >= end) break;
      if constexpr (kIsNormed) {
        for_both([&](int j) {
          const Vec8 weights = raw_weights[k + j].as(norm_weight.dtype);
          for (int i = 0; i < kVec8; ++i) {
            pair.squares[j] = fmaf(pair.values[j][i], pair.values[j][i], pair.squares[j]);
            pair.values[j][i] = __fmul_rn(pair.values[j][i], weights[i]);
          }
        });
        for (int distance = 1; distance < kWarp; distance *= 2)
          for_both([&](int j) { pair.squares[j] += shuffle_xor(pair.squares[j], distance); });
      }
      take(pair);
    }
  }
}

/// The same for a product's input. A model's is f32, which has straight code that loads up to `kMostAtOnce` vectors.
template <int kMostAtOnce>
__device__ __forceinline__ void read_token(const Products& p, Floats x, unsigned first, unsigned step, unsigned end,
                                           const auto& take) {
  const Floats wide{x.data, DType::f32};
  if (x.dtype == DType::f32 && !p.norm_weight) {
    read_spans<false, kMostAtOnce>(wide, {}, p.columns, first, step, end, take);
  } else if (x.dtype == DType::f32 && p.norm_weight.dtype == DType::f32) {
    read_spans<true, std::max(2, kMostAtOnce / 2)>(wide, {p.norm_weight.data, DType::f32}, p.columns, first, step, end,
                                                   take);
  } else if (p.norm_weight) {
    read_spans<true, 2>(x, p.norm_weight, p.columns, first, step, end, take);
  } else {
    read_spans<false, 2>(x, {}, p.columns, first, step, end, take);
  }
}

/// What a token's products are multiplied by, given the sum of its squares.
__device__ inline float norm_scale(const Products& p, float squares) {
  return p.norm_weight ? rsqrtf(fmaf(squares, __fdividef(1, p.columns), p.eps)) : 1;
}

/// `sum` plus the products of four unsigned bytes and four signed ones.
__device__ inline int dot4(uint32_t quants, int inputs, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(quants), "r"(inputs));
  return sum;
}

/// The larger of two magnitudes. A NaN wins, and so reaches the scale and through it the result.
__device__ inline float larger_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(fabsf(a)), "f"(fabsf(b)));
  return a;
}

/// Beside this, the last place of a float counts 1.
inline constexpr float kIntegerBase = 0x1.8p23F;

/// Four values times `factor`, rounded to a byte each.
__device__ inline uint32_t round_to_bytes(const float* x, float factor) {
  const auto rounded = [&](int i) { return __float_as_uint(fmaf(x[i], factor, kIntegerBase)); };
  return __byte_perm(__byte_perm(rounded(0), rounded(1), 0x40), __byte_perm(rounded(2), rounded(3), 0x40), 0x5410);
}

struct RoundedVec8 {
  uint2 quants;
  float scale;
  /// Of the quants of this lane's half of the group, and of the other half.
  int own_sum;
  int other_sum;
};

__device__ __forceinline__ void round_to_bytes(const SpanPair& x, RoundedVec8 (&rounded)[2]) {
  constexpr float kLeastTop = 0x1p-120F;
  float tops[] = {kLeastTop, kLeastTop};
  for (int i = 0; i < kVec8; ++i) for_both([&](int k) { tops[k] = larger_or_nan(tops[k], x.values[k][i]); });
  for (const int distance : {1, 2})
    for_both([&](int k) { tops[k] = larger_or_nan(tops[k], shuffle_xor(tops[k], distance)); });
  for_both([&](int k) {
    auto& [quants, scale, own_sum, other_sum] = rounded[k];
    const float factor = __fdividef(1, tops[k] * (1.0F / 127));
    quants = {round_to_bytes(x.values[k].values, factor), round_to_bytes(x.values[k].values + 4, factor)};
    // An infinity has no quant, so it makes the scale NaN too.
    scale = fmaf(tops[k], 0, tops[k] * (1.0F / 127));
    own_sum = dot4(0x01010101, quants.x, dot4(0x01010101, quants.y, 0));
  });
  for_both([&](int k) { rounded[k].own_sum += shuffle_xor(rounded[k].own_sum, 1); });
  for_both([&](int k) { rounded[k].other_sum = shuffle_xor(rounded[k].own_sum, 2); });
}

struct NarrowVec8 {
  uint4 values;
  /// Of the whole span.
  float scale;
};

/// To bf16 for weights of that dtype, and otherwise to f16.
__device__ __forceinline__ NarrowVec8 round_to_halves(const Vec8& x, DType dtype) {
  const auto times = [&](DType narrow, float factor) {
    const auto pair = [&](int i) { return narrow_pair(narrow, x[i] * factor, x[i + 1] * factor); };
    return uint4{pair(0), pair(2), pair(4), pair(6)};
  };
  if (dtype == DType::bf16) return {times(DType::bf16, 1), 1};
  float top = 0;
  for (int i = 0; i < kVec8; ++i) top = fmaxf(top, fabsf(x[i]));
  const HalfScale scale(__uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(top))));
  return {times(DType::f16, scale.forth), scale.back};
}

}  // namespace frit::cuda
