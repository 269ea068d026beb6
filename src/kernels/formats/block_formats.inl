// The block formats, each described once for the CPU's and CUDA's kernels.
//
// A block is a run of 32-bit words, and perhaps a loose f16 or byte. A description is written against a reader `b`:
//   b.word(i), b.half(), b.byte()   the block's contents
//   b.real(w), b.f16(w), b.f32(w)   a word as a signed integer, its low 16 bits as an f16, or all its bits, in f32
//   b.codebook(w)                   that word of kCodebooks
//   b.translate(w, high, table)     the table's bytes for the four low or high nibbles of a word's bytes
// A reader's words are plain integers, or vectors with one weight row in each lane. The code is the same.
//
//   quants(b, i)   the unsigned quants of values 4i to 4i + 3, one in each byte
//   scale(b, g)    and min(b, g), for the g-th run of kGroup values
//   value = scale * (quant - kZero) - min
// FP8_128 alone has floats in place of quants.
//
// Include this inside a namespace, after codebooks.hpp and with FRIT_BLOCK_FUNCTION defined, so that it is compiled for
// that target.

inline constexpr uint32_t kLowNibbles = 0x0F0F0F0F;

template <class Word>
FRIT_BLOCK_FUNCTION Word byte_of(Word word, int index) {
  return word >> 8 * index & 0xFFU;
}

/// An f16 factor times a byte less `zero`, exactly.
FRIT_BLOCK_FUNCTION auto times_byte([[maybe_unused]] const auto& b, auto factor, auto word, int index,
                                    unsigned zero = 0) {
#ifdef __CUDA_ARCH__
  // The byte is put where its lowest bit counts 1, in the float `kBase`. That saves a shift and a conversion.
  constexpr float kBase = 0x1p15F;
  return fmaf(b.f32(__byte_perm(__float_as_uint(kBase), word, 0x3040 | index << 4)), factor, -(kBase + zero) * factor);
#else
  return factor * b.real(byte_of(word, index) - zero);
#endif
}

/// An f16 scale, then 32 signed bytes.
struct Q8_0 {
  static constexpr int kValues = 32, kGroup = 32, kBits = 8, kZero = 128;
  static constexpr int kWords = 8, kWordsAt = 2, kLooseAt = 0, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return b.word(i) ^ 0x80808080U; }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.half(); }
};

/// The 32 nibbles from word `first` on. The low nibbles of those 16 bytes come before the high ones.
FRIT_BLOCK_FUNCTION auto nibbles_of_32(const auto& b, int first, int i) {
  return b.word(first + i % 4) >> i / 4 * 4 & kLowNibbles;
}

/// The same, after a word that holds the fifth bits of all 32 values.
FRIT_BLOCK_FUNCTION auto five_bits_of_32(const auto& b, int first, int i) {
  constexpr uint32_t kSpread = 0x02040810;  // copies bit k of a nibble to bit 4 of byte k
  return nibbles_of_32(b, first + 1, i) | ((b.word(first) >> 4 * i & 0xFU) * kSpread & 0x10101010U);
}

/// Moves the bits at `from` in each byte to `to`, and keeps those of `mask`.
template <class Word>
FRIT_BLOCK_FUNCTION Word move_bits(Word word, int from, int to, uint32_t mask) {
  return (from < to ? word << (to - from) : word >> (from - to)) & mask;
}

/// An f16 scale, then the quants.
template <int kQuantBits>
struct Centred32 {
  static constexpr int kValues = 32, kGroup = 32, kBits = kQuantBits, kZero = 1 << (kBits - 1);
  static constexpr int kWords = kBits, kWordsAt = 2, kLooseAt = 0, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return kBits == 4 ? nibbles_of_32(b, 0, i) : five_bits_of_32(b, 0, i);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.half(); }
};
using Q4_0 = Centred32<4>;
using Q5_0 = Centred32<5>;

/// An f16 scale, the f16 value of quant 0, then the quants.
template <int kQuantBits>
struct Offset32 {
  static constexpr int kValues = 32, kGroup = 32, kBits = kQuantBits, kZero = 0;
  static constexpr int kWords = 1 + kBits, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;
  static constexpr bool kHasMin = true;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return kBits == 4 ? nibbles_of_32(b, 1, i) : five_bits_of_32(b, 1, i);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.f16(b.word(0)); }
  static FRIT_BLOCK_FUNCTION auto min(const auto& b, int /*group*/) { return -b.f16(b.word(0) >> 16); }
};
using Q4_1 = Offset32<4>;
using Q5_1 = Offset32<5>;

/// The 256 bit pairs from word `first` on: two runs of 32 bytes, which each hold four times 32 values.
FRIT_BLOCK_FUNCTION auto pairs_of_256(const auto& b, int first, int i, int to) {
  return move_bits(b.word(first + i / 32 * 8 + i % 8), i / 8 % 4 * 2, to, 0x03030303U << to);
}

/// The 256 single bits from word `first` on: 32 bytes that hold eight times 32 values.
FRIT_BLOCK_FUNCTION auto bits_of_256(const auto& b, int first, int i, int to) {
  return move_bits(b.word(first + i % 8), i / 8, to, 0x01010101U << to);
}

/// 16 bytes that each hold a scale and a min, the quants, then two f16 factors.
struct Q2_K {
  static constexpr int kValues = 256, kGroup = 16, kBits = 2, kZero = 0;
  static constexpr int kWords = 21, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;
  static constexpr bool kHasMin = true;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return pairs_of_256(b, 4, i, 0); }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return times_byte(b, b.f16(b.word(20)), b.word(group / 4) & kLowNibbles, group % 4);
  }
  static FRIT_BLOCK_FUNCTION auto min(const auto& b, int group) {
    return times_byte(b, b.f16(b.word(20) >> 16), b.word(group / 4) >> 4 & kLowNibbles, group % 4);
  }
};

/// The third bits, the low pairs, 16 scales as 8 bytes of nibbles and 4 of high pairs, then an f16 factor.
struct Q3_K {
  static constexpr int kValues = 256, kGroup = 16, kBits = 3, kZero = 4;
  static constexpr int kWords = 27, kWordsAt = 0, kLooseAt = 108, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return pairs_of_256(b, 8, i, 0) | bits_of_256(b, 0, i, 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    const auto four = (b.word(24 + group / 4 % 2) >> group / 8 * 4 & kLowNibbles) |
                      move_bits(b.word(26), group / 4 * 2, 4, 0x30303030U);
    return times_byte(b, b.half(), four, group % 4, 32);
  }
};

/// Two f16 factors, eight 6-bit scales and mins in 12 bytes, then four runs of 32 bytes that each hold two groups.
struct Q4_K {
  static constexpr int kValues = 256, kGroup = 32, kBits = 4, kZero = 0;
  static constexpr int kWords = 36, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;
  static constexpr bool kHasMin = true;

  static FRIT_BLOCK_FUNCTION auto nibbles(const auto& b, int first, int i) {
    return b.word(first + i / 16 * 8 + i % 8) >> i / 8 % 2 * 4 & kLowNibbles;
  }
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return nibbles(b, 4, i); }
  /// `which` is 0 for a scale and 1 for a min. The last four borrow their top bits from the bytes of the first four.
  static FRIT_BLOCK_FUNCTION auto factor_of(const auto& b, int group, int which) {
    const auto own = b.word(1 + which);
    const auto four = group < 4 ? own & 0x3F3F3F3FU : (b.word(3) >> 4 * which & kLowNibbles) | (own >> 2 & 0x30303030U);
    return times_byte(b, b.f16(b.word(0) >> 16 * which), four, group % 4);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) { return factor_of(b, group, 0); }
  static FRIT_BLOCK_FUNCTION auto min(const auto& b, int group) { return factor_of(b, group, 1); }
};

/// As Q4_K, with the fifth bits between the scales and the nibbles.
struct Q5_K : Q4_K {
  static constexpr int kBits = 5, kWords = 44;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return nibbles(b, 12, i) | bits_of_256(b, 4, i, 4); }
};

/// 128 bytes of low nibbles, 64 of high bit pairs, 16 signed scales and an f16 factor. Each half stands alone.
struct Q6_K {
  static constexpr int kValues = 256, kGroup = 16, kBits = 6, kZero = 32;
  static constexpr int kWords = 52, kWordsAt = 0, kLooseAt = 208, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return (b.word(i / 32 * 16 + i % 16) >> i / 16 % 2 * 4 & kLowNibbles) | pairs_of_256(b, 32, i, 4);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return times_byte(b, b.half(), b.word(48 + group / 4) ^ 0x80808080U, group % 4, 128);
  }
};

#include "kernels/formats/codebook_formats.inl"

/// An f32 scale, then 128 e4m3 floats. It holds an FP8 checkpoint's weights exactly, whether those have a scale for
/// each block of 128 columns, each row or each tensor.
struct FP8_128 {
  static constexpr int kValues = 128, kGroup = 32;
  static constexpr int kWords = 33, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;
  static constexpr bool kHasMin = false;

  /// Values 4i to 4i + 3, one in each byte.
  static FRIT_BLOCK_FUNCTION auto codes(const auto& b, int i) { return b.word(1 + i); }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/ = 0) { return b.f32(b.word(0)); }
  /// The first and third of four codes as two f16s, which are `kE4m3OverF16` times smaller. A NaN's ones carry into the
  /// top bit of the exponent.
  static FRIT_BLOCK_FUNCTION auto even_halves(auto four) {
    const auto sizes = (four & 0x007F007FU) << 7;
    return (four & 0x00800080U) << 8 | sizes | ((sizes + 0x00800080U) & 0x40004000U);
  }
};

template <class Format>
inline constexpr bool kHasQuants = !std::is_same_v<Format, FP8_128>;

template <class Format>
inline constexpr int kBlockBytes = 4 * Format::kWords + Format::kLooseBytes;

/// What to subtract from `scale * quant`.
template <class Format, class Real>
FRIT_BLOCK_FUNCTION Real offset_of(const auto& b, int group, Real scale) {
  if constexpr (Format::kHasMin) {
    static_assert(Format::kZero == 0);
    return Format::min(b, group);
  } else {
    return scale * static_cast<float>(Format::kZero);
  }
}

/// Calls `visitor` with the description of `dtype`, which is one of `kBlocks`. A format in the table of dtypes that has
/// no description here does not compile.
FRIT_BLOCK_FUNCTION auto with_format(DType dtype, const auto& visitor) {
#define FRIT_CASE(name, Format) \
  case DType::name: return visitor(std::type_identity_t<Format>());
  switch (dtype) {
    FRIT_BLOCK_FORMATS(FRIT_CASE)
    default: __builtin_unreachable();
  }
#undef FRIT_CASE
}

#define FRIT_CHECK(name, Format) \
  static_assert(kBlockBytes<Format> == info(DType::name).bytes && Format::kValues == info(DType::name).values);
FRIT_BLOCK_FORMATS(FRIT_CHECK)
#undef FRIT_CHECK

/// What the readers of a single block have in common.
struct ScalarReader {
  static FRIT_BLOCK_FUNCTION float real(uint32_t word) { return static_cast<float>(static_cast<int32_t>(word)); }
  static FRIT_BLOCK_FUNCTION float f16(uint32_t word) { return kernels::from_f16(static_cast<uint16_t>(word)); }
  static FRIT_BLOCK_FUNCTION float f32(uint32_t word) { return kernels::same_bits<float>(word); }
  static FRIT_BLOCK_FUNCTION uint32_t codebook(uint32_t index) { return kernels::kCodebooks[index]; }

  static FRIT_BLOCK_FUNCTION uint32_t translate(uint32_t word, int high, kernels::ByteTable table) {
#ifdef __CUDA_ARCH__
    // A permutation looks up four nibbles in eight bytes. For a nibble of 8 or more it repeats the byte's top bit, so
    // each half of a table of 7-bit numbers gives zeros for the other's nibbles. A table with larger numbers must have
    // them all in its second half, and is taken as distances from 128. The calls for a word's low and high nibbles
    // share all but the last permutation.
    const auto permute = [](uint32_t first, uint32_t second, uint32_t places) {
      uint32_t four;
      asm("prmt.b32 %0, %1, %2, %3;" : "=r"(four) : "r"(first), "r"(second), "r"(places));
      return four;
    };
    const auto look_up = [&](int shift) {
      constexpr uint32_t kMiddle = 0x80808080;
      const auto [a, b, c, d] = table.words;
      const uint32_t places = word >> shift;
      if ((c | d) == 0) return permute(a, b, places);
      if ((c & kMiddle) == 0) return permute(a, b, places) + permute(c, d, places ^ 0x8888);
      return kMiddle - permute(kMiddle - a, kMiddle - b, places) + permute(c - kMiddle, d - kMiddle, places ^ 0x8888);
    };
    return __byte_perm(look_up(0), look_up(16), high != 0 ? 0x7531 : 0x6420);
#else
    uint32_t four = 0;
    for (int i = 0; i < 4; ++i) {
      const auto nibble = static_cast<int>(byte_of(word, i) >> 4 * high & 15);
      four |= byte_of(table.words[nibble / 4], nibble % 4) << 8 * i;
    }
    return four;
#endif
  }
};

/// A block as a file holds it, aligned only to 2 bytes, or not at all if its size is odd.
template <class Format>
struct FileBlock : ScalarReader {
  const std::byte* start;

  FRIT_BLOCK_FUNCTION uint32_t word(int i) const {
    using Unit = std::conditional_t<Format::kLooseBytes == 1, uint8_t, uint16_t>;
    uint32_t bits = 0;
    for (unsigned at = 0; at < 4; at += sizeof(Unit))
      bits |= uint32_t{kernels::load<Unit>(start + Format::kWordsAt + 4 * i + at)} << 8 * at;
    return bits;
  }
  FRIT_BLOCK_FUNCTION float half() const { return f16(kernels::load<uint16_t>(start + Format::kLooseAt)); }
  FRIT_BLOCK_FUNCTION uint32_t byte() const { return kernels::load<uint8_t>(start + Format::kLooseAt); }
};

/// Decodes `Count` values from value `first` on. They lie in one group.
template <class Format, int Count>
FRIT_BLOCK_FUNCTION void dequantise_values(const auto& b, int first, float* values) {
  const int group = first / Format::kGroup;
  const float scale = Format::scale(b, group);
  [[maybe_unused]] float min = 0;
  if constexpr (Format::kHasMin) min = Format::min(b, group);
  for (int i = 0; i < Count; i += 4) {
    if constexpr (kHasQuants<Format>) {
      const uint32_t quants = Format::quants(b, (first + i) / 4);
      for (int k = 0; k < 4; ++k) values[i + k] = scale * b.real(byte_of(quants, k) - Format::kZero) - min;
    } else {
      const uint32_t codes = Format::codes(b, (first + i) / 4);
      for (int k = 0; k < 4; ++k) values[i + k] = scale * kernels::from_e4m3(byte_of(codes, k));
    }
  }
}
