// Normalising many tokens and rounding them to 16 bits, ahead of their products.
#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// A token in a tile has this many values together, which are 128 bytes.
inline constexpr int kTileColumns = 64;

struct NarrowTokens {
  /// [tokens, columns] or, in tiles, [tiles, columns / 64, tokens of a tile, 128 swizzled bytes]. The columns are then
  /// padded to whole spans, and each 16 are in the order of `SpanDequantiser`.
  Tensor values;
  /// For f16: what each token's products are to be multiplied by, and the norm's part in that.
  Tensor scales;
};

/// With a `tile_height` they are laid out in tiles, which for a grouped call are `tiles`.
NarrowTokens plan_narrow_tokens(const Projection& call, DType dtype, PlanBuilder& plan, int tile_height = 0,
                                const RowTiles& tiles = {});

}  // namespace frit::cuda
