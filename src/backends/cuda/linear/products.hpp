// A projection of several rows as plain data, for the kernels that use the tensor cores.
#pragma once

#include "cuda/runtime/runtime.hpp"
#include "kernels/experts.hpp"

namespace frit::cuda {

using kernels::Epilogue;
using kernels::Precision;
using kernels::Projection;
using kernels::RowTile;

struct WeightMatrix {
  std::byte* data;
  int64_t row_bytes;
  /// Of each expert.
  int rows;
  /// Of one span of one panel.
  int unit_bytes;
  DType dtype;
  kernels::Floats bias;
  kernels::Rows y;
};

/// The rows of each expert, cut into tiles of at most `height`.
struct RowTiles {
  /// `RowTile`s, as many as any counts can make. The unused ones come last, and have no rows.
  Tensor tiles;
  /// How many are used.
  Tensor count;
};

RowTiles plan_row_tiles(PlanBuilder& plan, const Tensor& counts, int64_t rows, int height);

struct Products {
  /// `call` has staged inputs, and outputs with dense rows. `tiles` are for a grouped call.
  static Products bind(const Run& run, const Projection& call, const RowTiles& tiles = {});

  FRIT_ANYWHERE kernels::Floats input(int row) const {
    if (rows_each > 0) return x[row % rows_each * (tokens / rows_each) + row / rows_each];
    return x[sources != nullptr ? sources[row] : row];
  }
  /// It is right for the rows of that expert.
  FRIT_ANYWHERE kernels::Rows outputs(int matrix, int expert) const {
    const kernels::Rows& y = matrices[matrix].y;
    if (rows_each == 0) return y;
    return {y[expert * (1 - int64_t{tokens})], y.stride * (tokens / rows_each)};
  }
  FRIT_ANYWHERE int token_tiles(int height) const {
    return tiles != nullptr ? *tile_count : (tokens + height - 1) / height;
  }
  FRIT_ANYWHERE RowTile token_tile(int index, int height) const {
    if (tiles != nullptr) return tiles[index];
    const int left = tokens - index * height;
    return {index * height, left < height ? left : height, 0};
  }

  kernels::Rows x;
  kernels::Floats norm_weight;
  float eps;
  int tokens;
  int columns;
  int spans;
  WeightMatrix matrices[Projection::kMostMatrices];
  /// The first two matrices are the gate and the up projection.
  bool is_gated;
  kernels::GatedActivation activation;
  kernels::Rows residual;
  const RowTile* tiles;
  const int* tile_count;
  const int* sources;
  /// Of each expert if they are interleaved, and otherwise 0.
  int rows_each;
};

/// The call with `x` as aligned dense rows, a dense norm weight and biases, and every block format packed.
Projection with_staged_inputs(Projection call, PlanBuilder& plan);

/// Whether the weights are all FP8_128, which meets its input in another form than the other block formats do.
bool has_float8_weights(const Projection& call);
/// Whether only some of them are.
bool mixes_float8(const Projection& call);
/// Whether the weights are all in block formats that go together, and a gate and its up projection in the same one.
bool has_block_weights(const Projection& call);
/// Whether any of them looks its values up in a codebook.
bool has_codebooks(const Projection& call);
/// Whether they are all f16 or all bf16, with aligned rows, and the input may be rounded to that.
bool has_narrow_weights(const Projection& call);

}  // namespace frit::cuda
