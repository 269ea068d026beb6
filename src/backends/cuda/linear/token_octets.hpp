// A few tokens, rounded and laid out as the lanes of a warp hold them for the tensor cores.
#pragma once

#include "cuda/linear/products.hpp"

namespace frit::cuda {

inline constexpr int kOctetTokens = 8;

/// One span of eight tokens in 8 bits. A token has four lanes.
struct RoundedOctet {
  /// [pair of groups, lane]: a word of each half of each group.
  uint4 quants[4][32];
  /// [group, pair of tokens]: their scales, and then the sums of their quants.
  float4 groups[8][4];
};

/// The same in 16 bits.
struct NarrowOctet {
  uint4 pieces[8][32];
  alignas(128) float scales[kOctetTokens];
};

struct TokenOctets {
  /// [tiles, spans, octets of a tile], of the kind that the call's weights meet.
  Tensor octets;
  /// With a norm: [tiles, tokens of a tile, spans].
  Tensor squares;
};

TokenOctets plan_token_octets(const Projection& call, int tile_height, const RowTiles& tiles, PlanBuilder& plan);

}  // namespace frit::cuda
