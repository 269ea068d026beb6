// Products of block-format weights and bf16 activations, on Intel's matrix units.
#pragma once

#include "cpu/vector/blocks.hpp"

namespace frit::cpu {

/// The product works on this many tokens by this many weight rows at a time.
inline constexpr int64_t kAmxSide = 32;
/// It decodes this many columns of those rows at a time, which then fill two thirds of the first-level cache.
inline constexpr int64_t kAmxDepth = 512;
inline constexpr int64_t kAmxScratchFloats = kAmxSide * kAmxDepth / 2;

/// Writes each token's products with the panels' rows to its row of `y`. Tokens and rows are rounded up to `kAmxSide`:
/// `x` and `y` need the room, and what it holds does not matter.
using AmxProduct = void (*)(DType dtype, Panels panels, int64_t columns, Tile<const uint16_t> x, int64_t tokens,
                            Tile<float> y, float* scratch);

/// Whether the processor and Linux have AMX, and FRIT_CPU sets no limit.
bool has_amx();

/// Gives null if there is no AMX, or Linux refuses it. From then on Linux demands larger signal stacks of the whole
/// process, so this waits until a product needs it.
AmxProduct claim_amx();

}  // namespace frit::cpu
