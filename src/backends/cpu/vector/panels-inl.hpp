// Reads packed panels with one weight row in each lane. Highway includes this once for each target.
#if defined(FRIT_CPU_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_CPU_PANELS_INL
#undef FRIT_CPU_PANELS_INL
#else
#define FRIT_CPU_PANELS_INL
#endif

#include "core/tensor/storage.hpp"
#include "cpu/vector/blocks.hpp"
#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#undef FRIT_BLOCK_FUNCTION
#define FRIT_BLOCK_FUNCTION HWY_INLINE
#include "kernels/formats/block_formats.inl"

inline constexpr int kRows = kPanelRows;
inline constexpr int kPanels = FRIT_AVX512 ? 2 : 1;
// The compiler's own vectors, because the formats' descriptions use C's operators.
using Words = uint32_t __attribute__((vector_size(32 * kPanels)));
using Ints = int32_t __attribute__((vector_size(32 * kPanels)));
using Reals = float __attribute__((vector_size(32 * kPanels)));

template <class T>
HWY_INLINE T load_unaligned(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class Format>
struct PanelBlock {
  static constexpr int kBytes = kRows * kBlockBytes<Format>;
  static constexpr int kGroups = Format::kValues / kRoundedValues;

  const std::byte* starts[kPanels];

  HWY_INLINE void advance() {
    for (const std::byte*& start : starts) start += kBytes;
  }
  /// Asks for one group's share of the bytes that lie `ahead`.
  template <int kLocality>
  HWY_INLINE void prefetch(int group, int64_t ahead) const {
#pragma GCC unroll 8
    for (int line = 0; line < kBytes / kGroups; line += kCacheLine) {
      for (const std::byte* start : starts)
        __builtin_prefetch(start + (ahead + group * kBytes / kGroups + line), 0, kLocality);
    }
  }

  static HWY_INLINE Reals real(Words word) { return __builtin_convertvector(reinterpret_cast<Ints>(word), Reals); }
#if FRIT_AVX512
  HWY_INLINE Words word(int i) const {
    const auto part = [&](int panel)
                          HWY_ATTR { return load_unaligned<__m256i>(starts[panel] + int64_t{4} * kRows * i); };
    return reinterpret_cast<Words>(_mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(part(0)), part(1), 1));
  }
  HWY_INLINE Reals half() const {
    const auto part = [&](int panel)
                          HWY_ATTR { return load_unaligned<__m128i>(starts[panel] + 4 * kRows * Format::kWords); };
    return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_set_m128i(part(1), part(0)));
  }
  static HWY_INLINE Reals f16(Words word) {
    return _mm512_maskz_cvtph_ps(0xFFFF, _mm512_maskz_cvtepi32_epi16(0xFFFF, reinterpret_cast<__m512i>(word)));
  }
#else
  HWY_INLINE Words word(int i) const { return load_unaligned<Words>(starts[0] + sizeof(Words) * i); }
  static HWY_INLINE Reals halves(const std::byte* at) {
    Reals values;
    for (int64_t i = 0; i < kRows; i += kLanes) {
      Whole{i}.put(reinterpret_cast<float*>(&values), load_as<DType::f16>(at + 2 * i));
    }
    return values;
  }
  HWY_INLINE Reals half() const { return halves(starts[0] + sizeof(Words) * Format::kWords); }
  static HWY_INLINE Reals f16(Words word) {
    using Shorts = uint16_t __attribute__((vector_size(16)));
    const Shorts bits = __builtin_convertvector(word, Shorts);
#if FRIT_AVX2
    return _mm256_cvtph_ps(reinterpret_cast<__m128i>(bits));
#else
    return halves(reinterpret_cast<const std::byte*>(&bits));
#endif
  }
#endif
};

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
