// What Hopper's products of several tokens by block formats share: the tiles, their way into shared memory, and the
// epilogue.
//
// A first launch normalises the tokens, and lays them out as the tensor cores read them. In the second, one block stays
// on each multiprocessor and takes tiles of 128 weight rows by up to 128 tokens. Two warps have the copy engine fill a
// ring of packed spans and a ring of tokens. Each of the other eight owns two panels, which are the left operand of its
// products. If there are too few tiles, blocks share a tile's spans, and a third launch adds up their sums.
#pragma once

#include "cuda/hopper/ring.cuh"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/narrow_tokens.hpp"

namespace frit::cuda::weight_tiles {

inline constexpr int kMultipliers = 2 * kWarpgroup;
inline constexpr int kThreads = kMultipliers + 2 * kWarp;
inline constexpr int kTilePanels = 16;
inline constexpr int kTileRows = kTilePanels * kPanelRows;

/// Some spans of one tile. One whose tokens have no expert has none.
struct Item {
  int matrix;
  int row_tile;
  int token_tile;
  RowTile tokens;
  int first_span;
  int last_span;
};

struct Work {
  Products products;
  const std::byte* narrow_tokens;
  const float2* scales;
  int tile_height;
  /// Of each matrix, and of all.
  int row_tiles_of[Projection::kMostMatrices];
  int row_tiles;
  int splits;
  int span_slots;
  int span_slot_bytes;
  /// [items, a thread's fours of sums, threads]
  float4* partials;

  __device__ int items() const { return products.token_tiles(tile_height) * row_tiles * splits; }

  /// Neighbouring blocks share their weights, or with experts their tokens, through the second-level cache.
  __device__ Item item(int number) const {
    const int split = number % splits;
    const int tile = number / splits;
    const bool is_grouped = products.tiles != nullptr;
    const int inner = is_grouped ? row_tiles : products.token_tiles(tile_height);
    Item item{0, is_grouped ? tile % inner : tile / inner, is_grouped ? tile / inner : tile % inner};
    item.tokens = products.token_tile(item.token_tile, tile_height);
    const int spans = item.tokens.expert < 0 ? 0 : products.spans;
    item.first_span = split * spans / splits;
    item.last_span = (split + 1) * spans / splits;
    for (; item.row_tile >= row_tiles_of[item.matrix]; ++item.matrix) item.row_tile -= row_tiles_of[item.matrix];
    return item;
  }
  /// A gated tile's panels come from the gate and the up projection in turn.
  __device__ int first_row(const Item& item, int panel) const {
    return (products.is_gated ? item.row_tile * kTilePanels / 2 + panel / 2 : item.row_tile * kTilePanels + panel) *
           kPanelRows;
  }
};

/// A lane owns a panel. One past the end of the matrix is not copied, and what its rows give is not written.
/// Each panel of a slot is followed by `padding` bytes.
__device__ inline void feed_weights(const Work& work, Ring ring, int padding) {
  const int panel = lane();
  for (int number = blockIdx.x, items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const WeightMatrix& matrix = work.products.matrices[work.products.is_gated ? panel % 2 : item.matrix];
    const int row = work.first_row(item, panel);
    const bool is_real = panel < kTilePanels && row < matrix.rows;
    const int bytes = __popc(__ballot_sync(kAllLanes, is_real)) * matrix.unit_bytes;
    const std::byte* spans = matrix.data + (item.tokens.expert * matrix.rows + row) * matrix.row_bytes;
    for (int span = item.first_span; span < item.last_span; ++span) {
      const auto [to, filled] = ring.await_room();
      if (panel == 0) filled.arrive_expecting(bytes);
      __syncwarp();
      if (is_real)
        copy_bytes(to + panel * (matrix.unit_bytes + padding), spans + span * matrix.unit_bytes, matrix.unit_bytes,
                   filled, /*passes_through=*/true);
    }
  }
}

__device__ inline void feed_tokens(const Work& work, Ring ring, int span_batches) {
  const int batch_bytes = work.tile_height * kTokenBytes;
  for (int number = blockIdx.x, items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const std::byte* batches =
        work.narrow_tokens + int64_t{item.token_tile} * work.products.spans * span_batches * batch_bytes;
    const int bytes = item.tokens.rows * kTokenBytes;
    for (int batch = item.first_span * span_batches; batch < item.last_span * span_batches; ++batch) {
      const auto [to, filled] = ring.await_room();
      filled.arrive_expecting(bytes);
      copy_bytes(to, batches + int64_t{batch} * batch_bytes, bytes, filled);
    }
  }
}

/// Starts the kernel. The last two warps then fill the rings to its end, and get true.
__device__ __forceinline__ bool start_feeds(const Work& work, RingBarriers (&barriers)[2], const Ring& tokens,
                                            int span_batches, const Ring& weights, int padding = 0) {
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  trigger_next_launch();
  const int warp = warp_number();
  const bool feeds_weights = warp > kMultipliers / kWarp;
  if (!feeds_weights || work.products.tiles != nullptr) grid_dependency_sync();
  if (feeds_weights) feed_weights(work, weights, padding);
  if (threadIdx.x == kMultipliers) feed_tokens(work, tokens, span_batches);
  return warp >= kMultipliers / kWarp;
}

/// Where a thread's sums belong: they come in fours, for two neighbouring tokens in each of two rows.
struct Results {
  __device__ Results(const Work& work, const Item& item)
      : first_token(item.tokens.first + threadIdx.x % 4 * 2),
        tokens(item.tokens.rows - threadIdx.x % 4 * 2),
        row(work.first_row(item, threadIdx.x / kWarp * 2) + lane() / 4),
        apart(work.products.is_gated ? 0 : kPanelRows) {
    for (int side = 0; side < 2; ++side) has_row[side] = row + side * apart < work.products.matrices[item.matrix].rows;
  }

  __device__ static int token_of(int i) { return i / 4 * 8 + i % 2; }
  __device__ static int side_of(int i) { return i / 2 % 2; }
  __device__ bool has(int i) const { return token_of(i) < tokens && (side_of(i) == 0 ? has_row[0] : has_row[1]); }

  int first_token;
  int tokens;
  int row;
  int apart;
  bool has_row[2];
};

/// The scales of an item's tokens, dealt out to the lanes.
template <int kVectors>
struct TokenScales {
  __device__ __forceinline__ TokenScales(const Work& work, const Item& item) {
    for (int i = 0; i < kCount; ++i) {
      const int token = i * kWarp + lane();
      if (token < item.tokens.rows && item.tokens.expert >= 0) values[i] = work.scales[item.tokens.first + token].x;
    }
  }

  __device__ __forceinline__ void apply(float (&sums)[kVectors][4]) const {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) {
      const float scale = __shfl_sync(kAllLanes, values[i / 8], i / 2 % 4 * 8 + i % 2 + threadIdx.x % 4 * 2);
      sums[i / 2][i % 2] *= scale;
      sums[i / 2][i % 2 + 2] *= scale;
    }
  }

  static constexpr int kCount = (kVectors + 3) / 4;
  float values[kCount] = {};
};

/// The sums have their scales. All residuals are read before anything is written, as the output may be the same memory.
template <int kVectors>
__device__ __forceinline__ void write_tile(const Work& work, const Item& item, float (&sums)[kVectors][4]) {
  const Products& p = work.products;
  const WeightMatrix& matrix = p.matrices[item.matrix];
  Results results(work, item);
  const auto for_each_sum = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kVectors; ++i) visit(sums[i / 4][i % 4], i);
  };
  const auto for_each_place = [&](const Rows& rows, const auto& visit) {
    float* at = reinterpret_cast<float*>(rows.first.data) + results.first_token * rows.stride + results.row;
    const int64_t stride = rows.stride;
    for_each_sum([&](float& sum, int i) {
      visit(sum, (i % 2 == 0 ? at : at + stride) + results.side_of(i) * kPanelRows, i);
      if (i % 4 == 3) at += 8 * stride;
    });
  };
  const Floats& second_bias = p.matrices[p.is_gated ? 1 : item.matrix].bias;
  if ((matrix.bias || second_bias) && item.tokens.expert >= 0) {
    const int row = item.tokens.expert * matrix.rows + results.row;
    const float biases[] = {matrix.bias && results.has_row[0] ? matrix.bias[row] : 0,
                            second_bias && results.has_row[1] ? second_bias[row + results.apart] : 0};
    for_each_sum([&](float& sum, int i) { sum += biases[results.side_of(i)]; });
  }
  if (p.residual) {
    // Left to itself, the compiler waits for each load before it starts the next.
    constexpr int kAtOnce = std::min(kVectors > 8 ? 32 : 16, 4 * kVectors);
    float residuals[kAtOnce];
    for_each_place(p.residual, [&](float, const float* at, int i) {
      residuals[i % kAtOnce] = results.has(i) ? *at : 0;
      if ((i + 1) % kAtOnce != 0) return;
      __syncwarp();
#pragma unroll
      for (int j = i + 1 - kAtOnce; j <= i; ++j) sums[j / 4][j % 4] += residuals[j % kAtOnce];
    });
  }
  if (p.is_gated) {
    activate_all(p.activation, sums);
    results.has_row[1] = false;
  }
  for_each_place(matrix.y, [&](float sum, float* at, int i) {
    if (results.has(i)) *at = sum;
  });
}

/// Where blocks share a tile's spans, each leaves its sums for `combine_splits`.
template <int kVectors>
__device__ __forceinline__ void write_partials(const Work& work, int number, const Item& item,
                                               const float (&sums)[kVectors][4]) {
#pragma unroll
  for (int n = 0; n < kVectors; ++n) {
    if (8 * n < item.tokens.rows)
      work.partials[(number * kVectors + n) * kMultipliers + threadIdx.x] = {sums[n][0], sums[n][1], sums[n][2],
                                                                             sums[n][3]};
  }
}

/// A kernel, and the shared memory that its tiles take.
struct TileKernel {
  void (*function)(Work);
  int span_slots;
  int span_slot_bytes;
  int token_bytes;
};

/// For FP8_128, and tiles of 128 tokens in e4m3.
TileKernel float8_kernel();

}  // namespace frit::cuda::weight_tiles
