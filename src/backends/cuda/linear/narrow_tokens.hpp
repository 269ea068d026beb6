// Normalising many tokens and rounding them to 16 or 8 bits, ahead of their products.
#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

/// A token in a tile has this many bytes together.
inline constexpr int kTokenBytes = 128;

struct NarrowTokens {
  /// [tokens, columns] or, in tiles, [tiles, batches of columns, tokens of a tile, 128 swizzled bytes]. The columns are
  /// then padded to whole spans, and each 16 of f16 are in the order of `SpanDequantiser`.
  Tensor values;
  /// Unless they are bf16: what each token's products are to be multiplied by, and the norm's part in that.
  Tensor scales;
};

/// With a `tile_height` they are laid out in tiles, which for a grouped call are `tiles`. e4m3 comes only in tiles.
NarrowTokens plan_narrow_tokens(const Projection& call, DType dtype, PlanBuilder& plan, int tile_height = 0,
                                const RowTiles& tiles = {});

}  // namespace frit::cuda
