#include "cpu/linear/panel.hpp"

#include "cpu/vector/dense.hpp"
#include "kernels/formats/codebooks.hpp"

namespace frit::cpu {
namespace {

#define FRIT_BLOCK_FUNCTION FRIT_ANYWHERE
#include "cpu/linear/panel_formats.inl"

constexpr int64_t kWordRowBytes = int64_t{4} * kPanelRows;

/// Reads the words of one or more neighbouring rows of a panel's block.
template <class Word>
struct PanelRows {
  Word word(int i) const { return kernels::load<Word>(start + i * kWordRowBytes); }

  const std::byte* start;
};

/// `block` is a panel's, with each row's words still in the file's order.
void put_in_order(std::byte* block) {
  using FourRows = uint32_t __attribute__((vector_size(16)));
  for (std::byte* rows : {block, block + sizeof(FourRows)}) {
    FourRows words[Q6_K::kWords];
#pragma GCC unroll 52
    for (int i = 0; i < Q6_K::kWords; ++i) words[i] = OrderedQ6_K::word_from(PanelRows<FourRows>{rows}, i);
    for (int i = 0; i < Q6_K::kWords; ++i) kernels::store(rows + i * kWordRowBytes, words[i]);
  }
}

}  // namespace

void pack_panel(DType dtype, const std::byte* rows, int64_t row_stride, int64_t count, int64_t columns,
                std::byte* panel) {
  with_format(dtype, [&]<class Format>(Format) {
    const int64_t blocks = columns / Format::kValues;
    if (count < kPanelRows) std::fill_n(panel, blocks * kPanelRows * kBlockBytes<Format>, std::byte{});
    for (int64_t block = 0; block < blocks; ++block) {
      const std::byte* from = rows + block * kBlockBytes<Format>;
      std::byte* to = panel + block * kPanelRows * kBlockBytes<Format>;
      transpose_words(from + Format::kWordsAt, row_stride, count, Format::kWords, to, kWordRowBytes);
      if constexpr (std::is_same_v<Format, Q6_K>) put_in_order(to);
      for (int64_t row = 0; row < count; ++row) {
        std::memcpy(to + Format::kWords * kWordRowBytes + Format::kLooseBytes * row,
                    from + row * row_stride + Format::kLooseAt, Format::kLooseBytes);
      }
    }
  });
}

void unpack_row(DType dtype, const std::byte* panel, int row, int64_t columns, std::byte* blocks) {
  with_format(dtype, [&]<class Format>(Format) {
    for (int64_t block = 0; block < columns / Format::kValues; ++block) {
      const std::byte* from = panel + block * kPanelRows * kBlockBytes<Format>;
      std::byte* to = blocks + block * kBlockBytes<Format>;
      const PanelRows<uint32_t> own{from + int64_t{4} * row};
      for (int i = 0; i < Format::kWords; ++i) {
        kernels::store(to + Format::kWordsAt + int64_t{4} * i,
                       std::is_same_v<Format, Q6_K> ? OrderedQ6_K::file_word(own, i) : own.word(i));
      }
      std::memcpy(to + Format::kLooseAt, from + Format::kWords * kWordRowBytes + int64_t{Format::kLooseBytes} * row,
                  Format::kLooseBytes);
    }
  });
}

void decode_row(DType dtype, const std::byte* blocks, int64_t columns, float* values) {
  with_format(dtype, [&]<class Format>(Format) {
    for (int64_t block = 0; block < columns / Format::kValues; ++block) {
      const FileBlock<Format> reader{{}, blocks + block * kBlockBytes<Format>};
      for (int first = 0; first < Format::kValues; first += Format::kGroup) {
        dequantise_values<Format, Format::kGroup>(reader, first, values + block * Format::kValues + first);
      }
    }
  });
}

}  // namespace frit::cpu
