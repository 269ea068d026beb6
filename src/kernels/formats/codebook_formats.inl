// The part of block_formats.inl for formats whose bits are not the quants, but their places in a table. Each
// description looks those up, and gives them as evenly spaced quants of up to 8 bits.

/// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89 and 113, each plus 128.
FRIT_BLOCK_FUNCTION auto nonlinear_quants(const auto& b, int first, int i) {
  return b.translate(b.word(first + i % 4), i / 4 % 2, {{0x3F2D1801, 0x766A5D4F, 0xA6998D81, 0xF1D9C5B5}});
}

/// An f16 scale, then nibbles as in Q4_0.
struct IQ4_NL {
  static constexpr int kValues = 32, kGroup = 32, kBits = 8, kZero = 128;
  static constexpr int kWords = 4, kWordsAt = 2, kLooseAt = 0, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return nonlinear_quants(b, 0, i); }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) { return b.half(); }
};

/// An f16 factor, the high pairs and then the low nibbles of eight scales, and eight groups as in IQ4_NL.
struct IQ4_XS {
  static constexpr int kValues = 256, kGroup = 32, kBits = 8, kZero = 128;
  static constexpr int kWords = 34, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return nonlinear_quants(b, 2 + i / 8 * 4, i); }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return b.f16(b.word(0)) * b.real(((b.word(1) >> 4 * group & 15U) | (b.word(0) >> (12 + 2 * group) & 0x30U)) - 32U);
  }
};

/// Floats with a sign, two bits of exponent and one of fraction: 0, 1, 2, 3, 4, 6, 8 or 12 halves.
struct Fp4 {
  static constexpr int kBits = 5, kZero = 12;
  static constexpr bool kHasMin = false;

  static FRIT_BLOCK_FUNCTION auto halves(const auto& b, int word, int high) {
    return b.translate(b.word(word), high, {{0x0F0E0D0C, 0x18141210, 0x090A0B0C, 0x00040608}});
  }
};

/// The scale's exponent as a byte, then nibbles as in Q4_0.
struct MXFP4 : Fp4 {
  static constexpr int kValues = 32, kGroup = 32;
  static constexpr int kWords = 4, kWordsAt = 1, kLooseAt = 0, kLooseBytes = 1;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return halves(b, i % 4, i / 4); }
  /// 2 to the power of the byte less 128. That is subnormal for 0 and 1, so it is made of two factors.
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int /*group*/) {
    return b.f32((b.byte() / 2U + 63U) << 23) * b.f32(((b.byte() + 1U) / 2U + 63U) << 23);
  }
};

/// Four scales as unsigned floats with four bits of exponent and three of fraction, then two words for each group.
struct NVFP4 : Fp4 {
  static constexpr int kValues = 64, kGroup = 16;
  static constexpr int kWords = 9, kWordsAt = 0, kLooseAt = 0, kLooseBytes = 0;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) { return halves(b, 1 + i / 4 * 2 + i % 2, i / 2 % 2); }
  /// Its bits are those of an f16 that is 256 times smaller. 0x7F would be NaN, and counts as 0.
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    const auto bits = byte_of(b.word(0), group);
    const auto unless_nan = ((bits ^ 0x7FU) + 0xFFU) >> 8;
    return b.f16((bits & 0x7FU) * unless_nan << 7) * 128.0F;
  }
};

/// What most of the formats of 256 values with a codebook share: an f16 factor, and then words.
template <int kWordCount, int kGroupValues, int kQuantBits>
struct Coded256 {
  static constexpr int kValues = 256, kGroup = kGroupValues, kBits = kQuantBits, kZero = 1 << (kBits - 1);
  static constexpr int kWords = kWordCount, kWordsAt = 2, kLooseAt = 0, kLooseBytes = 2;
  static constexpr bool kHasMin = false;

  /// The `index`-th field of `bits` bits, from word `first` on. `bits` divides 32.
  static FRIT_BLOCK_FUNCTION auto field(const auto& b, int first, int bits, int index) {
    return b.word(first + index * bits / 32) >> index * bits % 32 & ((1U << bits) - 1);
  }
  /// Four magnitudes as quants, with the low four bits of `signs`.
  static FRIT_BLOCK_FUNCTION auto with_signs(auto magnitudes, auto signs) {
    constexpr uint32_t kOnes = 0x01010101;
    const auto negative = (signs & 15U) * 0x00204081U & kOnes;
    return ((magnitudes | kZero * kOnes) ^ negative * (2U * kZero - 1)) + negative;
  }
  /// The signs of eight values. Seven are stored, and the last makes their count even.
  static FRIT_BLOCK_FUNCTION auto eight_of_seven(auto bits) {
#ifdef __CUDA_ARCH__
    return (bits & 0x7FU) + (__popc(bits & 0x7FU) << 7);
#else
    auto parity = (bits ^ (bits & 0x70U) >> 4) & 15U;
    parity ^= parity >> 2;
    return (bits & 0x7FU) | (parity ^ parity >> 1) << 7;
#endif
  }
  static FRIT_BLOCK_FUNCTION auto odd_multiple(const auto& b, auto code, float step) {
    return b.half() * step * b.real(2U * code + 1U);
  }
};

/// For each four values a byte, a ninth bit and four signs, in three runs. Then a nibble of scale for each 32.
struct IQ3_S : Coded256<27, 32, 5> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return with_signs(b.codebook(kernels::kIq3sAt + (field(b, 0, 8, i) | field(b, 16, 1, i) << 8)), field(b, 18, 4, i));
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) { return odd_multiple(b, field(b, 26, 4, group), 1); }
};

/// A byte for each four values. Then for each 32 a word: four times seven signs, and a nibble of scale.
struct IQ3_XXS : Coded256<24, 32, 7> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    return with_signs(b.codebook(kernels::kIq3xxsAt + field(b, 0, 8, i)),
                      eight_of_seven(b.word(16 + i / 8) >> i / 2 % 4 * 7) >> i % 2 * 4);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return odd_multiple(b, b.word(16 + group) >> 28, 0.25F);
  }
};

/// A value is 8, 25 or 43, or the negative of one.
template <int kWordCount, int kGroupValues>
struct Iq2 : Coded256<kWordCount, kGroupValues, 7> {
  static constexpr int kEntryValues = 8;

  /// The first or second four of an entry, whose signs are the low eight bits of `signs`.
  static FRIT_BLOCK_FUNCTION auto look_up(const auto& b, auto entry, auto signs, int second) {
#ifdef __CUDA_ARCH__
    // Each sign joins the nibble of its value, so one lookup gives all eight quants.
    const auto negative = ((signs & 0x0FU) * 0x00810204U & 0x04040404U) | ((signs & 0xF0U) * 0x00810204U & 0x40404040U);
    return b.translate(b.codebook(entry) | negative, second, {{ 0x006B5948, 0x00152738 }});
#else
    return Iq2::with_signs(b.translate(b.codebook(entry), second, {{0x002B1908}}), signs >> 4 * second);
#endif
  }
};

/// For each eight values a byte, eight signs and two more bits, in three runs. Then a nibble of scale for each 16.
struct IQ2_S : Iq2<20, 16> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const auto entry = kernels::kIq2sAt + (field(b, 0, 8, i / 2) | field(b, 16, 2, i / 2) << 8);
    return look_up(b, entry, field(b, 8, 8, i / 2), i % 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return odd_multiple(b, field(b, 18, 4, group), 0.125F);
  }
};

/// For each eight values nine bits of entry and seven signs. Then a nibble of scale for each 16.
struct IQ2_XS : Iq2<18, 16> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const auto bits = field(b, 0, 16, i / 2);
    return look_up(b, kernels::kIq2xsAt + (bits & 511U), eight_of_seven(bits >> 9), i % 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return odd_multiple(b, field(b, 16, 4, group), 0.125F);
  }
};

/// For each 32 values, a word of four entries and one as in IQ3_XXS.
struct IQ2_XXS : Iq2<16, 32> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const auto entry = kernels::kIq2xxsAt + byte_of(b.word(i / 8 * 2), i / 2 % 4);
    return look_up(b, entry, eight_of_seven(b.word(i / 8 * 2 + 1) >> i / 2 % 4 * 7), i % 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return odd_multiple(b, b.word(2 * group + 1) >> 28, 0.125F);
  }
};

/// A value is -1, 0 or 1, and an eighth more or less. Its quant counts eighths.
template <int kWordCount, int kGroupValues>
struct Ternary : Coded256<kWordCount, kGroupValues, 5> {
  static constexpr int kZero = 9, kEntryValues = 8;

  static FRIT_BLOCK_FUNCTION auto eighths(const auto& b, auto entry, auto is_less, int second) {
    return (b.codebook(kernels::kIq1At + entry) >> 4 * second & 0x03030303U) << 3 | (is_less ^ 1U) * 0x02020202U;
  }
};

/// A byte for each eight values. Then 16 bits for each 32: four times three more bits, three of scale, and the eighth's
/// sign.
struct IQ1_S : Ternary<12, 32> {
  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const auto rest = field(b, 8, 16, i / 8);
    return eighths(b, field(b, 0, 8, i / 2) | (rest >> i / 2 % 4 * 3 & 7U) << 8, rest >> 15, i % 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return odd_multiple(b, field(b, 8, 16, group) >> 12 & 7U, 0.125F);
  }
};

/// For each eight values a byte, and then a nibble: three more bits, and the eighth's sign. Last come four times 16
/// bits that each hold four scales, and a nibble of the f16 factor.
struct IQ1_M : Ternary<14, 16> {
  static constexpr int kWordsAt = 0, kLooseBytes = 0;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const auto rest = field(b, 8, 4, i / 2);
    return eighths(b, field(b, 0, 8, i / 2) | (rest & 7U) << 8, rest >> 3, i % 2);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    const auto factor =
        field(b, 12, 4, 3) | field(b, 12, 4, 7) << 4 | field(b, 12, 4, 11) << 8 | field(b, 12, 4, 15) << 12;
    return b.f16(factor) * 0.125F * b.real(2U * (field(b, 12, 16, group / 4) >> group % 4 * 3 & 7U) + 1U);
  }
};
