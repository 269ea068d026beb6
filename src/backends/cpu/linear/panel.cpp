#include "cpu/linear/panel.hpp"

#include "cpu/vector/dense.hpp"
#include "kernels/formats/codebooks.hpp"

namespace frit::cpu {
namespace {

#define FRIT_BLOCK_FUNCTION FRIT_ANYWHERE
#include "kernels/formats/block_formats.inl"

constexpr int64_t kWordRowBytes = int64_t{4} * kPanelRows;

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
      for (int64_t word = 0; word < Format::kWords; ++word) {
        std::memcpy(to + Format::kWordsAt + 4 * word, from + word * kWordRowBytes + int64_t{4} * row, 4);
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
