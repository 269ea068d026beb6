#pragma once

#include "cpu/vector/dense.hpp"

namespace frit::cpu {

/// `dot_rows` adds up this many columns at a time, and widens this many rows of them if it has many tokens.
inline constexpr int64_t kDotDepth = 1024;
inline constexpr int64_t kDotRows = 32;
inline constexpr int64_t kDotScratchFloats = kDotRows * (kDotDepth + kTileColumns);

/// `y[t][i]` is the dot product of `x[t]` and row i, for `count` rows of `length` values. Its bits depend on those two
/// alone.
void dot_rows(kernels::Rows rows, int64_t count, Tile<const float> x, int64_t tokens, int64_t length, Tile<float> y,
              float* scratch);

}  // namespace frit::cpu
