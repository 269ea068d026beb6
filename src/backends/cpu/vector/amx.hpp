// Products of weights in block formats or 16 bits by bf16 activations, on Intel's matrix units.
#pragma once

#include "cpu/vector/blocks.hpp"

namespace frit::cpu {

/// The product works on this many tokens by this many weight rows at a time.
inline constexpr int64_t kAmxSide = 32;
/// It decodes this many columns of those rows at a time, which then fill two thirds of the first-level cache.
inline constexpr int64_t kAmxDepth = 512;
inline constexpr int64_t kAmxScratchFloats = kAmxSide * kAmxDepth / 2;

/// Both write each token's products with the weight's rows to its row of `y`. Tokens and rows are rounded up to
/// `kAmxSide`: `x` and `y` need the room, and what it holds does not matter.
struct AmxProducts {
  void (*by_blocks)(DType dtype, Panels panels, int64_t columns, Tile<const uint16_t> x, int64_t tokens, Tile<float> y,
                    float* scratch);
  /// The weight is f16 or bf16, `columns` is a multiple of `kAmxSide`, and each row of `x` comes from `split`.
  void (*by_dense)(kernels::Rows weight, int64_t rows, int64_t columns, Tile<const uint16_t> x, int64_t tokens,
                   Tile<float> y, float* scratch);
  /// Writes the values in bf16, and then what that rounding lost. Together they keep 16 bits.
  void (*split)(const float* x, int64_t columns, uint16_t* parts);
};

/// Whether the processor and Linux have AMX, and FRIT_CPU sets no limit.
bool has_amx();

/// Gives null if there is no AMX, or Linux refuses it. From then on Linux demands larger signal stacks of the whole
/// process, so this waits until a product needs it.
const AmxProducts* claim_amx();

}  // namespace frit::cpu
