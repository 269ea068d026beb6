// Products of block-format weights and 8-bit activations, compiled for each instruction set.
#pragma once

#include "cpu/vector/dense.hpp"

namespace frit::cpu {

inline constexpr int kRoundedValues = 32;

/// 32 activations, rounded to 8 bits. A scale this local keeps one outlier from costing the others their precision.
struct RoundedGroup {
  int8_t quants[kRoundedValues];
  float scale;
  float sum;           ///< of the rounded values
  float half_sums[2];  ///< the same, for each 16
};

/// Rounds one token's activations. Its groups are written `stride` groups apart.
void round_activations(const float* x, int64_t columns, RoundedGroup* groups, int64_t stride);

inline constexpr int kMaxPanelTokens = 64;

struct Panels {
  const std::byte* data;
  int64_t byte_stride;
  int64_t count;
};

/// Multiplies panels of quants by activations laid out as [group][token], and writes eight values for each to each
/// token's row of `y`.
void multiply_panels(DType dtype, Panels panels, int64_t columns, const RoundedGroup* x, int64_t tokens, Tile<float> y);

/// Limits the instruction sets as FRIT_CPU says, and names the best that is left.
std::string choose_vector_target();

}  // namespace frit::cpu
