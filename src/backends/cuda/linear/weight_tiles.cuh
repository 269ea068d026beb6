// What Hopper's products of several tokens by block formats share: the tiles, their way into shared memory, and the
// epilogue.
//
// A first launch normalises the tokens, and lays them out as the tensor cores read them. In the second, one block stays
// on each multiprocessor and takes tiles of 128 weight rows by up to 256 tokens. Two warps have the copy engine fill a
// ring of packed spans and a ring of tokens. Each of the other eight owns two panels, which are the left operand of its
// products. If a last round has too few tiles, blocks share their spans, and a third launch adds up their sums.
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
  /// The tiles after these are each split into several items.
  int whole_tiles;
  int splits;
  /// The ring of weights, in shared memory.
  int spans_at;
  int span_slots;
  int span_slot_bytes;
  /// [the items of split tiles, a thread's fours of sums, threads]
  float4* partials;

  __device__ int items() const {
    const int tiles = products.token_tiles(tile_height) * row_tiles;
    return tiles + ::max(tiles - whole_tiles, 0) * (splits - 1);
  }

  /// Of this block's items. A prompt pushes the epilogue's code out of the second-level cache, and all blocks would
  /// wait microseconds for it. So the last block, if it has time to spare, runs it first on the empty item -1.
  __device__ int first_number() const {
    return blockIdx.x + 1 == gridDim.x && items() % gridDim.x != 0 ? -1 : int(blockIdx.x);
  }

  /// Neighbouring blocks share their weights, or with experts their tokens, through the second-level cache.
  __device__ Item item(int number) const {
    if (number < 0) return {.tokens = {0, 0, -1}};
    const int parts = number < whole_tiles ? 1 : splits;
    const int split = (number - whole_tiles) % parts;
    const int tile = whole_tiles + (number - whole_tiles) / parts;
    const bool is_grouped = products.tiles != nullptr;
    const int inner = is_grouped ? row_tiles : products.token_tiles(tile_height);
    Item item{0, is_grouped ? tile % inner : tile / inner, is_grouped ? tile / inner : tile % inner};
    item.tokens = products.token_tile(item.token_tile, tile_height);
    const int spans = item.tokens.expert < 0 ? 0 : products.spans;
    item.first_span = split * spans / parts;
    item.last_span = (split + 1) * spans / parts;
    for (; item.row_tile >= row_tiles_of[item.matrix]; ++item.matrix) item.row_tile -= row_tiles_of[item.matrix];
    return item;
  }
  /// A gated tile's panels come from the gate and the up projection in turn.
  __device__ int first_row(const Item& item, int panel) const {
    return (products.is_gated ? item.row_tile * kTilePanels / 2 + panel / 2 : item.row_tile * kTilePanels + panel) *
           kPanelRows;
  }
};

/// The residual has left the second-level cache since it was last read. A warp asks for one token of a tile in each
/// lane.
__device__ inline void prefetch_residual(const Work& work, const Item& item, int token) {
  constexpr int kLineValues = kLineBytes / sizeof(float);
  if (!work.products.residual || token >= item.tokens.rows) return;
  const Floats row = work.products.residual[item.tokens.first + token];
  for (int at = item.row_tile * kTileRows; at < ::min((item.row_tile + 1) * kTileRows, work.products.matrices[0].rows);
       at += kLineValues)
    prefetch((row + at).data);
}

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
      prefetch_residual(work, item, (item.last_span - 1 - span) * kWarp + lane());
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

__device__ __forceinline__ void start_rings(RingBarriers (&barriers)[2]) {
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  trigger_next_launch();
}

__device__ inline bool is_feeder() { return warp_number() >= kMultipliers / kWarp; }

/// Two warps fill the rings, to the kernel's end.
__device__ __forceinline__ void feed(const Work& work, const Ring& tokens, int span_batches, const Ring& weights,
                                     int padding = 0) {
  const bool feeds_weights = warp_number() == kMultipliers / kWarp + 1;
  if (!feeds_weights || work.products.tiles != nullptr) grid_dependency_sync();
  if (feeds_weights) feed_weights(work, weights, padding);
  if (threadIdx.x == kMultipliers) feed_tokens(work, tokens, span_batches);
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

  /// To the sums of the first tokens.
  template <int kFirst>
  __device__ __forceinline__ void apply(float (&sums)[kFirst][4]) const {
#pragma unroll
    for (int i = 0; i < 2 * kFirst; ++i) {
      const float scale = __shfl_sync(kAllLanes, values[i / 8], i / 2 % 4 * 8 + i % 2 + threadIdx.x % 4 * 2);
      sums[i / 2][i % 2] *= scale;
      sums[i / 2][i % 2 + 2] *= scale;
    }
  }

  static constexpr int kCount = (kVectors + 3) / 4;
  float values[kCount] = {};
};

/// Calls `finish(item, scaled sums)` for `kChunk` times eight tokens at a time. Unrolled for all of them, it
/// would run out of registers, so it is a loop that shifts the sums.
template <int kChunk, int kVectors>
__device__ __forceinline__ void in_chunks(Item item, TokenScales<kVectors> scales, float (&sums)[kVectors][4],
                                          const auto& finish) {
#pragma unroll 1
  do {
    float some[kChunk][4];
#pragma unroll
    for (int i = 0; i < 4 * kChunk; ++i) some[i / 4][i % 4] = sums[i / 4][i % 4];
    scales.apply(some);
    finish(item, some);
#pragma unroll
    for (int i = 0; i < 4 * (kVectors - kChunk); ++i) sums[i / 4][i % 4] = sums[kChunk + i / 4][i % 4];
#pragma unroll
    for (int i = 0; i < scales.kCount - kChunk / 4; ++i) scales.values[i] = scales.values[kChunk / 4 + i];
    item.tokens.first += 8 * kChunk;
    item.tokens.rows -= 8 * kChunk;
  } while (kVectors > kChunk && item.tokens.rows > 0);
}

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
    float residuals[4 * kVectors];
    for_each_place(p.residual, [&](float, const float* at, int i) { residuals[i] = results.has(i) ? *at : 0; });
    __syncwarp();
    for_each_sum([&](float& sum, int i) { sum += residuals[i]; });
  }
  if (p.is_gated) {
    activate_all(p.activation, sums);
    results.has_row[1] = false;
  }
  for_each_place(p.outputs(item.matrix, item.tokens.expert), [&](float sum, float* at, int i) {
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
      work.partials[((number - work.whole_tiles) * kVectors + n) * kMultipliers + threadIdx.x] = {
          sums[n][0], sums[n][1], sums[n][2], sums[n][3]};
  }
}

/// A kernel, and the shared memory that its tiles take.
struct TileKernel {
  void (*function)(Work);
  int span_slots;
  int span_slot_bytes;
  int spans_at;
};

/// For FP8_128, and tiles of 128 tokens in e4m3.
TileKernel float8_kernel();

}  // namespace frit::cuda::weight_tiles
