// The block formats of GGUF, each described once for the CPU's and CUDA's kernels.
//
// A block is a run of 32-bit words, and perhaps one loose f16. A description is written against a reader `b`:
//   b.word(i), b.half()        the block's contents
//   b.real(w), b.f16(w)        a word as a signed integer, or its low 16 bits as an f16, in f32
// A reader's words are plain integers, or vectors with one weight row in each lane. The code is the same.
//
//   quants(b, i)   the unsigned quants of values 4i to 4i + 3, one in each byte
//   scale(b, g)    and min(b, g), for the g-th run of kGroup values
//   value = scale * (quant - kZero) - min
//
// Include this inside a namespace, with FRIT_BLOCK_FUNCTION defined, so that it is compiled for that target.

inline constexpr uint32_t kLowNibbles = 0x0F0F0F0F;

template <class Word>
FRIT_BLOCK_FUNCTION Word byte_of(Word word, int index) {
  return word >> 8 * index & 0xFFU;
}

/// An f16 scale, then 32 signed bytes.
struct Q8_0 {
  static constexpr int kValues = 32, kGroup = 32, kBits = 8, kZero = 128;
  static constexpr int kWords = 8, kWordsAt = 2, kHalfAt = 0;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return b.word(i) ^ 0x80808080U; }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.half(); }
};

/// An f16 scale, the fifth bits of all 32 values, then 16 bytes whose low nibbles come before their high ones.
struct Q5_0 {
  static constexpr int kValues = 32, kGroup = 32, kBits = 5, kZero = 16;
  static constexpr int kWords = 5, kWordsAt = 2, kHalfAt = 0;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    constexpr uint32_t kSpread = 0x02040810;  // copies bit k of a nibble to bit 4 of byte k
    const auto fifth_bits = (b.word(0) >> 4 * i & 0xFU) * kSpread & 0x10101010U;
    return (b.word(1 + i % 4) >> i / 4 * 4 & kLowNibbles) | fifth_bits;
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.half(); }
};

/// Two f16 factors, eight 6-bit scales and mins in 12 bytes, then four runs of 32 bytes that each hold two groups.
struct Q4_K {
  static constexpr int kValues = 256, kGroup = 32, kBits = 4, kZero = 0;
  static constexpr int kWords = 36, kWordsAt = 0, kHalfAt = -1;
  static constexpr bool kHasMin = true;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return b.word(4 + i / 16 * 8 + i % 8) >> i / 8 % 2 * 4 & kLowNibbles;
  }
  /// `which` is 0 for a scale and 1 for a min. The last four borrow their top bits from the bytes of the first four.
  static FRIT_BLOCK_FUNCTION auto six_bits(const auto& b, int group, int which) {
    const auto own = b.word(1 + which);
    const auto four = group < 4 ? own & 0x3F3F3F3FU : (b.word(3) >> 4 * which & kLowNibbles) | (own >> 2 & 0x30303030U);
    return b.real(byte_of(four, group % 4));
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) { return b.f16(b.word(0)) * six_bits(b, group, 0); }
  static FRIT_BLOCK_FUNCTION auto min(const auto& b, int group) {
    return b.f16(b.word(0) >> 16) * six_bits(b, group, 1);
  }
};

/// 128 bytes of low nibbles, 64 of high bit pairs, 16 signed scales and an f16 factor. Each half stands alone.
struct Q6_K {
  static constexpr int kValues = 256, kGroup = 16, kBits = 6, kZero = 32;
  static constexpr int kWords = 52, kWordsAt = 0, kHalfAt = 208;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const int half = i / 32;
    const int quarter = i / 8 % 4;
    const auto low = b.word(16 * half + i % 16) >> quarter / 2 * 4 & kLowNibbles;
    const auto pairs = b.word(32 + 8 * half + i % 8);
    return low | ((quarter < 2 ? pairs << (4 - 2 * quarter) : pairs >> (2 * quarter - 4)) & 0x30303030U);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    // The byte moves to the top of the word, where its sign counts, and the power of two takes it back.
    return b.half() * 0x1p-24F * b.real(b.word(48 + group / 4) << 8 * (3 - group % 4) & 0xFF000000U);
  }
};

template <class Format>
inline constexpr int kBlockBytes = 4 * Format::kWords + (Format::kHalfAt >= 0 ? 2 : 0);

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

/// Calls `visitor` with the description of `dtype`, which is one of `kBlocks`.
FRIT_BLOCK_FUNCTION auto with_format(DType dtype, const auto& visitor) {
  switch (dtype) {
    case DType::q8_0: return visitor(Q8_0{});
    case DType::q5_0: return visitor(Q5_0{});
    case DType::q6_k: return visitor(Q6_K{});
    default: return visitor(Q4_K{});
  }
}

/// What the readers of a single block have in common.
struct ScalarReader {
  static FRIT_BLOCK_FUNCTION float real(uint32_t word) { return static_cast<float>(static_cast<int32_t>(word)); }
  static FRIT_BLOCK_FUNCTION float f16(uint32_t word) { return shared::from_f16(static_cast<uint16_t>(word)); }
};

/// A block as a file holds it, aligned only to 2 bytes.
template <class Format>
struct FileBlock : ScalarReader {
  const std::byte* start;

  FRIT_BLOCK_FUNCTION uint32_t word(int i) const {
    const std::byte* at = start + Format::kWordsAt + 4 * i;
    return shared::load<uint16_t>(at) | uint32_t{shared::load<uint16_t>(at + 2)} << 16;
  }
  FRIT_BLOCK_FUNCTION float half() const { return f16(shared::load<uint16_t>(start + Format::kHalfAt)); }
};

/// Decodes `Count` values from value `first` on. They lie in one group.
template <class Format, int Count>
FRIT_BLOCK_FUNCTION void decode_values(const auto& b, int first, float* values) {
  const int group = first / Format::kGroup;
  const float scale = Format::scale(b, group);
  float min = 0;
  if constexpr (Format::kHasMin) min = Format::min(b, group);
  for (int i = 0; i < Count; i += 4) {
    const uint32_t quants = Format::quants(b, (first + i) / 4);
    for (int k = 0; k < 4; ++k) values[i + k] = scale * b.real(byte_of(quants, k) - Format::kZero) - min;
  }
}
