// The CPU's packed layout. A panel is eight rows of blocks. For each block column it holds word 0 of all eight rows,
// then word 1, and so on, then their loose f16s. One vector load so brings the same word of every row. Q6_K has
// words of its own, which panel_formats.inl describes.
#pragma once

#include "core/tensor/storage.hpp"
#include "kernels/formats/element.hpp"

namespace frit::cpu {

/// Packs up to eight rows, `row_stride` bytes apart. Missing rows are zeros.
void pack_panel(DType dtype, const std::byte* rows, int64_t row_stride, int64_t count, int64_t columns,
                std::byte* panel);

/// One row of a panel, as a file holds it.
void unpack_row(DType dtype, const std::byte* panel, int row, int64_t columns, std::byte* blocks);

/// Decodes a row that is laid out as a file holds it.
void decode_row(DType dtype, const std::byte* blocks, int64_t columns, float* values);

}  // namespace frit::cpu
