// Each lane owns one of a panel's eight weight rows. A group of 32 weights is decoded into eight registers once, and
// then meets every token's activations, four bytes at a time and broadcast. No sum ever crosses lanes.
#include "cpu/vector/blocks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/blocks.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#undef FRIT_BLOCK_FUNCTION
#define FRIT_BLOCK_FUNCTION HWY_INLINE
#include "shared/block_formats.inl"

// The compiler's own vectors, because the formats' descriptions use C's operators.
using Words = uint32_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Reals = float __attribute__((vector_size(32)));
constexpr int kRows = 8;

template <class T>
HWY_INLINE T load_unaligned(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class Format>
struct PanelBlock {
  const std::byte* start;

  HWY_INLINE Words word(int i) const { return load_unaligned<Words>(start + sizeof(Words) * i); }
  static HWY_INLINE Reals real(Words word) { return __builtin_convertvector(reinterpret_cast<Ints>(word), Reals); }
  static HWY_INLINE Reals halves(const std::byte* at) {
    Reals values;
    for (int64_t i = 0; i < kRows; i += kLanes) {
      Whole{i}.put(reinterpret_cast<float*>(&values), load_as<DType::f16>(at + 2 * i));
    }
    return values;
  }
  HWY_INLINE Reals half() const { return halves(start + sizeof(Words) * Format::kWords); }
  static HWY_INLINE Reals f16(Words word) {
    using Shorts = uint16_t __attribute__((vector_size(16)));
    const Shorts bits = __builtin_convertvector(word, Shorts);
#if FRIT_AVX2
    return _mm256_cvtph_ps(reinterpret_cast<__m128i>(bits));
#else
    return halves(reinterpret_cast<const std::byte*>(&bits));
#endif
  }
};

#if FRIT_AVX2
/// AVX2 multiplies unsigned by signed bytes and adds pairs in 16 bits, which 8-bit quants would overflow. Those are
/// centred instead, and lend their signs to the activations.
template <class Format>
constexpr bool kCentred = Format::kBits == 8;

template <class Format>
HWY_INLINE Words dot(const Words* quants, const int8_t* x) {
  constexpr int kCount = Format::kGroup / 4;
  constexpr int kRun = Format::kBits >= 7 ? 1 : std::min(kCount, 128 >> Format::kBits);  // whose sum fits 16 bits
  __m256i total = _mm256_setzero_si256();
#pragma GCC unroll 8
  for (int first = 0; first < kCount; first += kRun) {
    __m256i run = _mm256_setzero_si256();
#pragma GCC unroll 8
    for (int i = first; i < first + kRun; ++i) {
      auto weights = reinterpret_cast<__m256i>(kCentred<Format> ? quants[i] ^ 0x80808080U : quants[i]);
      __m256i inputs = _mm256_set1_epi32(load_unaligned<int32_t>(x + int64_t{4} * i));
      if constexpr (kCentred<Format>) {
        inputs = _mm256_sign_epi8(inputs, weights);
        weights = _mm256_abs_epi8(weights);
      }
      run = _mm256_add_epi16(run, _mm256_maddubs_epi16(weights, inputs));
      // Left alone, GCC does every product before the first sum, and runs out of registers.
      asm("" : "+x"(run));
    }
    total = _mm256_add_epi32(total, _mm256_madd_epi16(run, _mm256_set1_epi16(1)));
  }
  return reinterpret_cast<Words>(total);
}
#else
template <class Format>
constexpr bool kCentred = false;

template <class Format>
HWY_NOINLINE Words dot(const Words* quants, const int8_t* x) {
  Words total{};
  for (int i = 0; i < Format::kGroup; ++i) total += byte_of(quants[i / 4], i % 4) * static_cast<uint32_t>(x[i]);
  return total;
}
#endif

/// Adds the products of a block's `group`-th 32 weights to each token's sums.
template <class Format>
HWY_INLINE void multiply_group(PanelBlock<Format> block, int group, const RoundedGroup* x, int64_t tokens,
                               Reals* sums) {
  constexpr int kParts = kRoundedValues / Format::kGroup;
  Words quants[kRoundedValues / 4];
  Reals scales[kParts];
  Reals offsets[kParts];
#pragma GCC unroll 8
  for (int i = 0; i < kRoundedValues / 4; ++i) quants[i] = Format::quants(block, kRoundedValues / 4 * group + i);
#pragma GCC unroll 2
  for (int part = 0; part < kParts; ++part) {
    scales[part] = Format::scale(block, kParts * group + part);
    offsets[part] = offset_of<Format>(block, kParts * group + part, scales[part]);
  }
  for (int64_t token = 0; token < tokens; ++token) {
    const RoundedGroup& input = x[token];
    Reals sum = sums[token];
    Reals products = block.real(dot<Format>(quants, input.quants)) * scales[0];
    if constexpr (kParts == 2) {
      products += block.real(dot<Format>(quants + 4, input.quants + Format::kGroup)) * scales[1];
      sum -= offsets[0] * input.half_sums[0];
      sum -= offsets[1] * input.half_sums[1];
    } else if constexpr (!kCentred<Format>) {
      sum -= offsets[0] * input.sum;
    }
    sums[token] = sum + products * input.scale;
  }
}

/// With one token the sums stay in a register.
template <class Format, int kMaxTokens>
HWY_NOINLINE void multiply(const std::byte* panel, int64_t columns, const RoundedGroup* x, int64_t count,
                           Tile<float> y) {
  constexpr int kGroups = Format::kValues / kRoundedValues;
  constexpr int kBytes = kRows * kBlockBytes<Format>;
  constexpr int kPrefetchDistance = 2048;
  constexpr int kCacheLine = 64;
  const int64_t tokens = kMaxTokens == 1 ? 1 : count;
  Reals sums[kMaxTokens];
  std::fill_n(sums, tokens, Reals{});
  for (int64_t column = 0; column < columns; column += Format::kValues, panel += kBytes) {
#pragma GCC unroll 8
    for (int group = 0; group < kGroups; ++group, x += tokens) {
#pragma GCC unroll 8
      for (int line = 0; line < kBytes / kGroups; line += kCacheLine) {
        __builtin_prefetch(panel + (kPrefetchDistance + group * kBytes / kGroups + line));
      }
      multiply_group<Format>({panel}, group, x, tokens, sums);
    }
  }
  for (int64_t token = 0; token < tokens; ++token) std::memcpy(y[token], &sums[token], sizeof(Reals));
}

void multiply_panel(DType dtype, const std::byte* panel, int64_t columns, const RoundedGroup* x, int64_t tokens,
                    Tile<float> y) {
  with_format(dtype, [&]<class Format>(Format) HWY_ATTR {
    if (tokens == 1) return multiply<Format, 1>(panel, columns, x, tokens, y);
    multiply<Format, kMaxPanelTokens>(panel, columns, x, tokens, y);
  });
}

void round_activations(const float* x, int64_t columns, RoundedGroup* groups, int64_t stride) {
  constexpr int kHalf = kRoundedValues / 2;
  constexpr float kLargestQuant = 127;
  constexpr float kLeastTop = 0x1p-120F;  // whose reciprocal times 127 is finite
  for (int64_t first = 0; first < columns; first += kRoundedValues, x += kRoundedValues, groups += stride) {
    // As integers, magnitudes sort with NaN on top, so a NaN reaches the scale and through it the result.
    const hn::RebindToSigned<Tag> int_tag;
    auto bits = hn::BitCast(int_tag, splat(kLeastTop));
    for (int i = 0; i < kRoundedValues; i += kLanes) bits = hn::Max(bits, hn::BitCast(int_tag, hn::Abs(load(x + i))));
    const auto top = shared::same_bits<float>(hn::GetLane(hn::MaxOfLanes(int_tag, bits)));
    groups->scale = top / kLargestQuant;
    const Vector factor = splat(kLargestQuant / top);
    for (int half = 0; half < 2; ++half) {
      Vector sum = splat(0);
      for (int i = half * kHalf; i < (half + 1) * kHalf; i += kLanes) {
        const auto quants = hn::NearestInt(load(x + i) * factor);
        const hn::Rebind<int8_t, Tag> byte_tag;
        hn::StoreU(hn::DemoteTo(byte_tag, quants), byte_tag, groups->quants + i);
        sum = sum + hn::ConvertTo(kTag, quants);
      }
      groups->half_sums[half] = sum_lanes(sum) * groups->scale;
    }
    groups->sum = groups->half_sums[0] + groups->half_sums[1];
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(round_activations);

void multiply_panel(DType dtype, const std::byte* panel, int64_t columns, const RoundedGroup* x, int64_t tokens,
                    Tile<float> y) {
  HWY_DYNAMIC_DISPATCH(multiply_panel)(dtype, panel, columns, x, tokens, y);
}

void round_activations(const float* x, int64_t columns, RoundedGroup* groups, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(round_activations)(x, columns, groups, stride);
}

}  // namespace frit::cpu
#endif
