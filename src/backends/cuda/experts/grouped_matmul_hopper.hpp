#pragma once

#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

inline constexpr int kHopperTileRows = 128;

struct GroupedTiles {
  /// Both are f16 or both bf16, with dense rows that start at multiples of 16 bytes.
  Tensor x;
  /// [some experts * outputs, inputs]
  Tensor weights;
  /// Of all experts, contiguous.
  Tensor bias;
  Tensor y;
  /// `RowTile`s of all experts. Those of other experts are skipped; the call for expert 0 also writes the zeros.
  Tensor tiles;
  int64_t first_expert;
};

/// Whether this is a Hopper, and its copy engine can walk matrices of these shapes and strides.
bool takes_grouped_tiles(const PlanBuilder& plan, const Tensor& x, const Tensor& weights);
void plan_grouped_tiles(PlanBuilder& plan, const GroupedTiles& call);

}  // namespace frit::cuda
