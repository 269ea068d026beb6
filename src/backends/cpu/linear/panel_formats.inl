// How a panel holds each block format. Include this as block_formats.inl asks, which it includes.
#include "kernels/formats/block_formats.inl"

/// A file's Q6_K block is read from several places at once, which a processor's prefetcher does not follow. Here the
/// scales come first, and then the quants in order. Three words hold 16: the last four lie in their bytes' top bits.
struct OrderedQ6_K : Q6_K {
  static constexpr int kScaleWords = 4;
  static constexpr uint32_t kLowPairs = 0x03030303;

  static FRIT_BLOCK_FUNCTION auto quants(const auto& b, int i) {
    const int first = kScaleWords + i / 4 * 3;
    if (i % 4 < 3) return b.word(first + i % 4) & 0x3F3F3F3FU;
    return (b.word(first) >> 6 & kLowPairs) | (b.word(first + 1) >> 4 & kLowPairs << 2) |
           (b.word(first + 2) >> 2 & kLowPairs << 4);
  }
  static FRIT_BLOCK_FUNCTION auto scale(const auto& b, int group) {
    return times_byte(b, b.half(), b.word(group / 4) ^ 0x80808080U, group % 4, 128);
  }

  /// Word `i`, from a block in the file's order.
  static FRIT_BLOCK_FUNCTION auto word_from(const auto& b, int i) {
    if (i < kScaleWords) return b.word(kWords - kScaleWords + i);
    const int first = (i - kScaleWords) / 3 * 4;
    const int place = (i - kScaleWords) % 3;
    return Q6_K::quants(b, first + place) | (Q6_K::quants(b, first + 3) >> 2 * place & kLowPairs) << 6;
  }
  /// Word `i` of the file's order, from such a block.
  static FRIT_BLOCK_FUNCTION uint32_t file_word(const auto& b, int i) {
    if (i >= kWords - kScaleWords) return b.word(i - (kWords - kScaleWords));
    if (i < 32)
      return (quants(b, i / 16 * 32 + i % 16) & kLowNibbles) | (quants(b, i / 16 * 32 + 16 + i % 16) & kLowNibbles)
                                                                   << 4;
    uint32_t pairs = 0;
    for (int k = 0; k < 4; ++k) pairs |= (quants(b, (i - 32) / 8 * 32 + 8 * k + i % 8) >> 4 & kLowPairs) << 2 * k;
    return pairs;
  }
};

template <class Format>
using InPanel = std::conditional_t<std::is_same_v<Format, Q6_K>, OrderedQ6_K, Format>;
