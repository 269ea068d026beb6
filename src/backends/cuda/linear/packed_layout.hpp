// CUDA's packed layout. A panel is eight rows, cut into spans of 256 values; a short last span is padded with zeros.
// A span holds the first 16 bytes of its words for all eight rows, then the next 16, and so on, then each row's loose
// f16s, or its loose bytes as further words. So eight lanes that each own a row read whole 128-byte lines, with every
// load aligned.
#pragma once

#include "core/tensor/storage.hpp"

namespace frit::cuda {

inline constexpr int kSpanValues = 256;

inline int span_row_bytes(DType dtype) { return kSpanValues / info(dtype).values * info(dtype).bytes; }

}  // namespace frit::cuda
