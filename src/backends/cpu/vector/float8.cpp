// Codes are widened in the order in which they lie, through f16, whose conversion is quick even for subnormals. In a
// panel that gives each row four neighbouring lanes, which meet four of a token's inputs and are added up at the end.
#include "cpu/vector/float8.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/float8.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

constexpr int kWide = kLanesOf<float>;
constexpr int kRunValues = 4 * kRows;
constexpr int kRunVectors = kRunValues / kWide;
/// Their sums fill three quarters of AVX2's registers, and half of AVX-512's.
constexpr int kTokensTogether = FRIT_AVX512 ? 8 : 3;

/// As many floats as one word of each of a panel's rows has codes.
struct Run32 {
  Lanes<float> vectors[kRunVectors];
};

/// The values are `kE4m3OverF16` times too small.
HWY_INLINE Run32 widen_codes(const std::byte* codes) {
  Run32 run;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kRunVectors; v += 2) {
#if FRIT_AVX512
    const auto extended = _mm512_cvtepi8_epi16(load_unaligned<__m256i>(codes));
#elif FRIT_AVX2
    const auto extended = _mm256_cvtepi8_epi16(load_unaligned<__m128i>(codes + v * kWide));
#else
    using Codes = int8_t __attribute__((vector_size(2 * kWide)));
    const auto extended = __builtin_convertvector(load_unaligned<Codes>(codes + v * kWide), Lanes<int16_t>);
#endif
    // The top bit of the exponent starts as a copy of the sign. It ends up set only if a NaN's ones carry into it.
    Lanes<uint16_t> halves = reinterpret_cast<Lanes<uint16_t>>(extended) << 7;
    halves ^= (halves + 0x80) & 0x4000;
#if FRIT_AVX512
    run.vectors[v] = _mm512_maskz_cvtph_ps(0xFFFF, _mm512_maskz_extracti64x4_epi64(0xF, __m512i(halves), 0));
    run.vectors[v + 1] = _mm512_maskz_cvtph_ps(0xFFFF, _mm512_maskz_extracti64x4_epi64(0xF, __m512i(halves), 1));
#elif FRIT_AVX2
    run.vectors[v] = _mm256_cvtph_ps(_mm256_castsi256_si128(__m256i(halves)));
    run.vectors[v + 1] = _mm256_cvtph_ps(_mm256_extracti128_si256(__m256i(halves), 1));
#else
    uint16_t bits[2 * kWide];
    float values[2 * kWide];
    store_lanes(bits, halves);
    for (int64_t i = 0; i < std::ssize(bits); i += kLanes)
      Whole{i}.put(values, load_as<DType::f16>(reinterpret_cast<const std::byte*>(bits + i)));
    std::memcpy(run.vectors + v, values, sizeof values);
#endif
  }
  return run;
}

HWY_INLINE Lanes<float> four_repeated(const float* x) {
#if FRIT_AVX512
  return _mm512_maskz_broadcast_f32x4(0xFFFF, _mm_loadu_ps(x));
#elif FRIT_AVX2
  return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(x));
#else
  return load_lanes(x);
#endif
}

/// A block's scales, in the lanes of their rows.
HWY_INLINE Run32 scales_of(const std::byte* block) {
  Run32 scales;
#pragma GCC unroll 32
  for (int64_t i = 0; i < kRunValues; ++i)
    scales.vectors[i / kWide][i % kWide] = load_unaligned<float>(block + i / 4 * 4);
  for (Lanes<float>& vector : scales.vectors) vector *= kernels::kE4m3OverF16;
  return scales;
}

/// `weights_of(i)` gives the block's i-th word.
template <int kTokens>
HWY_INLINE void add_block(const auto& weights_of, const Run32& scales, Tile<const float> x, Run32* sums) {
  Run32 own[kTokens] = {};
#pragma GCC unroll 2
  for (int64_t i = 0; i < FP8_128::kValues / 4; ++i) {
    const Run32& weights = weights_of(i);
#pragma GCC unroll 8
    for (int token = 0; token < kTokens; ++token) {
      const Lanes<float> inputs = four_repeated(x[token] + 4 * i);
#pragma GCC unroll 8
      for (int v = 0; v < kRunVectors; ++v) own[token].vectors[v] += weights.vectors[v] * inputs;
    }
  }
#pragma GCC unroll 8
  for (int token = 0; token < kTokens; ++token) {
#pragma GCC unroll 8
    for (int v = 0; v < kRunVectors; ++v) sums[token].vectors[v] += own[token].vectors[v] * scales.vectors[v];
  }
}

/// Several tokens share the widened weights through the first-level cache.
HWY_NOINLINE void add_block_for_many(const auto& weights_of, const Run32& scales, Tile<const float> x, int64_t tokens,
                                     Run32* sums) {
  Run32 widened[FP8_128::kValues / 4];
  for (int64_t i = 0; i < std::ssize(widened); ++i) widened[i] = weights_of(i);
  const auto kept = [&](int64_t i) -> const Run32& { return widened[i]; };
  int64_t token = 0;
  for (; token + kTokensTogether <= tokens; token += kTokensTogether)
    add_block<kTokensTogether>(kept, scales, {x[token], x.stride}, sums + token);
  for (; token < tokens; ++token) add_block<1>(kept, scales, {x[token], x.stride}, sums + token);
}

void multiply_float8_panels(Panels panels, int64_t columns, Tile<const float> x, int64_t tokens, Tile<float> y) {
  constexpr int kPrefetchDistance = 2048;
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    Run32 sums[kFloat8Tokens];
    std::fill_n(sums, tokens, Run32{});
    const std::byte* block = panels.data + panel * panels.byte_stride;
    for (int64_t column = 0; column < columns; column += FP8_128::kValues, block += PanelBlock<FP8_128>::kBytes) {
      const auto weights_of = [block](int64_t i) HWY_ATTR {
        __builtin_prefetch(block + kRunValues * i + kPrefetchDistance);
        return widen_codes(block + kRunValues * (1 + i));
      };
      const Tile<const float> inputs{x.data + column, x.stride};
      if (tokens == 1) {
        add_block<1>(weights_of, scales_of(block), inputs, sums);
      } else {
        add_block_for_many(weights_of, scales_of(block), inputs, tokens, sums);
      }
    }
    for (int64_t token = 0; token < tokens; ++token) {
      const auto parts = __builtin_bit_cast(std::array<std::array<float, 4>, kRows>, sums[token]);
      for (int row = 0; row < kRows; ++row)
        y[token][panel * kRows + row] = (parts[row][0] + parts[row][1]) + (parts[row][2] + parts[row][3]);
    }
  }
}

void widen_e4m3(Tile<const std::byte> rows, int64_t count, int64_t length, float* y) {
  for (int64_t row = 0; row < count; ++row, y += length) {
    int64_t i = 0;
    for (; i + kRunValues <= length; i += kRunValues) {
      const Run32 run = widen_codes(rows[row] + i);
#pragma GCC unroll 8
      for (int64_t v = 0; v < kRunVectors; ++v) store_lanes(y + i + v * kWide, run.vectors[v] * kernels::kE4m3OverF16);
    }
    for (; i < length; ++i) y[i] = kernels::from_e4m3(static_cast<uint8_t>(rows[row][i]));
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(multiply_float8_panels);
HWY_EXPORT(widen_e4m3);

void multiply_float8_panels(Panels panels, int64_t columns, Tile<const float> x, int64_t tokens, Tile<float> y) {
  HWY_DYNAMIC_DISPATCH(multiply_float8_panels)(panels, columns, x, tokens, y);
}

void widen_e4m3(Tile<const std::byte> rows, int64_t count, int64_t length, float* y) {
  HWY_DYNAMIC_DISPATCH(widen_e4m3)(rows, count, length, y);
}

}  // namespace frit::cpu
#endif
