// Dense weights by any number of tokens. Every sum is formed alike: each lane of a register adds up its columns of a
// stretch, the lanes are added, and then the stretches. A tile of sums fills the registers that the loads leave.
#include "cpu/vector/dots.hpp"

#include "cpu/vector/rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/dots.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

constexpr int kTileRows = 4;
constexpr int kTileTokens = FRIT_AVX512 ? 6 : 3;
constexpr int kWidth = kLanesOf<float>;

template <DType kDType>
HWY_INLINE Lanes<float> load_widened(const std::byte* x) {
  if constexpr (kDType == DType::f32) return load_lanes(reinterpret_cast<const float*>(x));
#if FRIT_AVX512
  const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(x));
  if constexpr (kDType == DType::f16) return _mm512_maskz_cvtph_ps(0xFFFF, bits);
  return _mm512_castsi512_ps(_mm512_maskz_slli_epi32(0xFFFF, _mm512_maskz_cvtepu16_epi32(0xFFFF, bits), 16));
#else
  float values[kWidth];
  for (int64_t i = 0; i < kWidth; i += kLanes) Whole{i}.put(values, load_as<kDType>(x + 2 * i));
  return load_lanes(values);
#endif
}

/// A compiler is free to fuse `a * b + c` in one tile and not in another.
HWY_INLINE Lanes<float> fused(Lanes<float> a, Lanes<float> b, Lanes<float> c) {
#if FRIT_AVX512
  return _mm512_fmadd_ps(a, b, c);
#elif FRIT_AVX2
  return _mm256_fmadd_ps(a, b, c);
#elif HWY_ARCH_ARM_A64
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

HWY_INLINE float add_lanes(Lanes<float> lanes) {
  float values[kWidth];
  store_lanes(values, lanes);
  Vector sum = load(values);
  for (int64_t i = kLanes; i < kWidth; i += kLanes) sum = sum + load(values + i);
  return sum_lanes(sum);
}

/// `length` is a multiple of `kWidth`. With fewer rows than a tile has, the last is repeated.
template <DType kDType, int kTokens, bool kPrefetches>
HWY_NOINLINE void add_tile(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t length, Tile<float> y) {
  const int64_t bytes = kernels::float_bytes(kDType);
  const int64_t stride = rows.stride * bytes;
  const std::byte* starts[kTileRows];
  for (int row = 0; row < kTileRows; ++row) starts[row] = rows.first.data + std::min<int64_t>(row, count - 1) * stride;
  Lanes<float> sums[kTokens][kTileRows] = {};
  for (int64_t i = 0; i < length; i += kWidth) {
    Lanes<float> inputs[kTokens];
#pragma GCC unroll 6
    for (int token = 0; token < kTokens; ++token) inputs[token] = load_lanes(x[token] + i);
#pragma GCC unroll 4
    for (int row = 0; row < kTileRows; ++row) {
      if (kPrefetches) __builtin_prefetch(starts[row] + i * bytes + kTileRows * stride);
      const Lanes<float> weights = load_widened<kDType>(starts[row] + i * bytes);
#pragma GCC unroll 6
      for (int token = 0; token < kTokens; ++token) sums[token][row] = fused(weights, inputs[token], sums[token][row]);
    }
  }
#pragma GCC unroll 6
  for (int token = 0; token < kTokens; ++token) {
#pragma GCC unroll 4
    for (int row = 0; row < kTileRows; ++row) {
      if (row < count) y[token][row] += add_lanes(sums[token][row]);
    }
  }
}

/// It takes as many of the tokens as a tile can, and says how many.
template <DType kDType, bool kPrefetches>
HWY_INLINE int64_t add_tiles(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length,
                             Tile<float> y) {
  const int64_t taken = tokens >= kTileTokens ? kTileTokens : std::min<int64_t>(tokens, 2);
  const auto add = taken == kTileTokens ? add_tile<kDType, kTileTokens, kPrefetches>
                   : taken == 2         ? add_tile<kDType, 2, kPrefetches>
                                        : add_tile<kDType, 1, kPrefetches>;
  for (int64_t row = 0; row < count; row += kTileRows)
    add({rows[row], rows.stride}, count - row, x, length, {y.data + row, y.stride});
  return taken;
}

/// For few tokens: the rows come from memory in order, and meet every token while they are in the first-level cache.
template <DType kDType>
void add_streamed(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length,
                  Tile<float> y) {
  for (int64_t row = 0; row < count; row += kTileRows) {
    for (int64_t first = 0; first < length; first += kDotDepth) {
      for (int64_t token = 0; token < tokens;) {
        token += add_tiles<kDType, true>({rows[row] + first, rows.stride}, std::min<int64_t>(kTileRows, count - row),
                                         {x[token] + first, x.stride}, tokens - token,
                                         std::min(kDotDepth, length - first), {y[token] + row, y.stride});
      }
    }
  }
}

/// For many: the rows are widened once, and pass from the second-level cache by a few tokens in the first.
void add_widened(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length, Tile<float> y,
                 float* scratch) {
  const Tile<float> wide{scratch, std::min(kDotDepth, length) + kTileColumns};
  for (int64_t first = 0; first < length; first += kDotDepth) {
    const int64_t depth = std::min(kDotDepth, length - first);
    for (int64_t row = 0; row < count; row += kDotRows) {
      const int64_t height = std::min(kDotRows, count - row);
      for (int64_t i = 0; i < height; ++i) widen(rows[row + i] + first, depth, wide[i]);
      for (int64_t token = 0; token < tokens;) {
        token += add_tiles<DType::f32, false>({{reinterpret_cast<std::byte*>(scratch)}, wide.stride}, height,
                                              {x[token] + first, x.stride}, tokens - token, depth,
                                              {y[token] + row, y.stride});
      }
    }
  }
}

void dot_rows(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length, Tile<float> y,
              float* scratch) {
  constexpr int64_t kFewTokens = int64_t{4} * kTileTokens;
  const int64_t whole = length / kWidth * kWidth;
  for (int64_t token = 0; token < tokens; ++token) {
    std::fill_n(y[token], count, 0.0F);
    for (int64_t i = whole; i < length; ++i) {
      for (int64_t row = 0; row < count; ++row) y[token][row] += rows[row][i] * x[token][i];
    }
  }
  if (tokens > kFewTokens) return add_widened(rows, count, x, tokens, whole, y, scratch);
  const auto add = rows.first.dtype == DType::f32   ? add_streamed<DType::f32>
                   : rows.first.dtype == DType::f16 ? add_streamed<DType::f16>
                                                    : add_streamed<DType::bf16>;
  add(rows, count, x, tokens, whole, y);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(dot_rows);

void dot_rows(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length, Tile<float> y,
              float* scratch) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(rows, count, x, tokens, length, y, scratch);
}

}  // namespace frit::cpu
#endif
