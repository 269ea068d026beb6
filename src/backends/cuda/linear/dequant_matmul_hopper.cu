// Several tokens by weights in block formats, on Hopper's tensor cores. The weights are read once, and are dequantised
// in registers, as the left operand of the products.
//
// A first launch normalises the tokens, and lays them out in f16 as the tensor cores read them. In the second, one
// block stays on each multiprocessor and takes tiles of 128 weight rows by up to 128 tokens. Two warps have the copy
// engine fill a ring of packed spans and a ring of tokens. Each of the other eight owns two panels: a lane has one row
// of each, and every fourth word of its quants. If there are too few tiles, blocks share a tile's spans, and a third
// launch adds up their sums.
#include "cuda/hopper/ring.cuh"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/linear/dequantise.cuh"
#include "cuda/linear/narrow_tokens.hpp"

namespace frit::cuda {
namespace {

constexpr int kMultipliers = 2 * kWarpgroup;
constexpr int kThreads = kMultipliers + 2 * kWarp;
constexpr int kTilePanels = 16;
constexpr int kTileRows = kTilePanels * kPanelRows;
/// A batch is the depth of one tile of tokens.
constexpr int kBatchSteps = kTileDepth / kStepValues;
constexpr int kSpanBatches = kSpanValues / kTileDepth;
constexpr int kTokenBytes = 2 * kTileDepth;
static_assert(kTileDepth == kTileColumns);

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
  int row_tiles_of[3];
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
__device__ void feed_weights(const Work& work, Ring ring) {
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
        copy_bytes(to + panel * matrix.unit_bytes, spans + span * matrix.unit_bytes, matrix.unit_bytes, filled);
    }
  }
}

__device__ void feed_tokens(const Work& work, Ring ring) {
  const int batch_bytes = work.tile_height * kTokenBytes;
  for (int number = blockIdx.x, items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const std::byte* batches =
        work.narrow_tokens + int64_t{item.token_tile} * work.products.spans * kSpanBatches * batch_bytes;
    const int bytes = item.tokens.rows * kTokenBytes;
    for (int batch = item.first_span * kSpanBatches; batch < item.last_span * kSpanBatches; ++batch) {
      const auto [to, filled] = ring.await_room();
      filled.arrive_expecting(bytes);
      copy_bytes(to, batches + int64_t{batch} * batch_bytes, bytes, filled);
    }
  }
}

/// With few tokens the dequantising is the work, and it takes the warps of two blocks to keep a multiprocessor busy.
constexpr int blocks_together(int tokens) { return tokens <= 64 ? 2 : 1; }
constexpr int ring_bytes(int tokens) { return blocks_together(tokens) == 2 ? 110 << 10 : 224 << 10; }
/// How many spans the ring of tokens holds.
constexpr int token_rounds(int tokens) { return tokens == 64 ? 1 : 2; }

/// The readers' side of the ring of tokens. It moves a span at a time, so a batch's place in that is a constant.
template <int kTokens>
class TokenRing {
 public:
  static constexpr int kSlots = token_rounds(kTokens) * kSpanBatches;
  static constexpr int kSlotBytes = kTokens * kTokenBytes;

  __device__ explicit TokenRing(RingBarriers& barriers) : barriers_(barriers) {}

  __device__ uint64_t descriptor() const { return tile_descriptor(tile_memory() + first() * kSlotBytes); }
  __device__ void await(int batch) const {
    barriers_.filled[first() + batch].await(spans_ / token_rounds(kTokens) % 2);
  }
  __device__ void release(int batch) const {
    if (lane() == 0) barriers_.emptied[first() + batch].arrive();
  }
  __device__ void advance() { ++spans_; }

 private:
  __device__ unsigned first() const { return spans_ % token_rounds(kTokens) * kSpanBatches; }

  RingBarriers& barriers_;
  unsigned spans_ = 0;
};

/// A few steps are dequantised while those before them are multiplied.
template <class Format, int kVectors>
__device__ __forceinline__ void multiply_spans(float (&sums)[kVectors][4], int spans, Ring& weights,
                                               TokenRing<8 * kVectors>& tokens) {
  constexpr int kUnitBytes = Span<Format>::kBytes;
  constexpr int kTogether = blocks_together(8 * kVectors) == 2 ? 2 : kBatchSteps;
  __builtin_assume(spans > 0);
  uint32_t fragments[2][kTogether][4];
#pragma unroll 1
  for (int span = 0; span < spans; ++span) {
    std::byte* units = weights.await_data() + threadIdx.x / kWarp * 2 * kUnitBytes;
    SpanDequantiser<Format> upper(units);
    SpanDequantiser<Format> lower(units + kUnitBytes);
    const uint64_t tiles = tokens.descriptor();
#pragma unroll
    for (int first = 0; first < kSpanBatches * kBatchSteps; first += kTogether) {
      const int batch = first / kBatchSteps;
      auto& own = fragments[first / kTogether % 2];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        upper.dequantise(first + i, own[i][0], own[i][2]);
        lower.dequantise(first + i, own[i][1], own[i][3]);
      }
      if (first % kBatchSteps == 0) tokens.await(batch);
      pin(own);
      begin_products();
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const int place = batch * tokens.kSlotBytes + 2 * kStepValues * (first % kBatchSteps + i);
        multiply_add<DType::f16>(sums, own[i], further(tiles, place));
      }
      commit_products();
      await_products<1>();
      if (batch > 0 && first % kBatchSteps == 0) tokens.release(batch - 1);
    }
    weights.release();
    // With a product still running at the end of the loop, the assembler would run them all one at a time.
    await_products<0>();
    tokens.release(kSpanBatches - 1);
    tokens.advance();
  }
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

/// Works out again each of the `count` sums that is not finite.
__device__ __noinline__ void mend_sums(const Work& work, Item item, float* sums, int count) {
  const Products& p = work.products;
  const Results results(work, item);
  for (int i = 0; i < count; ++i) {
    if (!results.has(i) || isfinite(sums[i])) continue;
    const int token = results.first_token + results.token_of(i);
    const int row =
        item.tokens.expert * p.matrices[item.matrix].rows + results.row + results.side_of(i) * results.apart;
    sums[i] = exact_product(p, p.is_gated ? results.side_of(i) : item.matrix, row, token) * work.scales[token].y;
  }
}

/// The scales of an item's tokens, dealt out to the lanes.
template <int kVectors>
struct TokenScales {
  __device__ __forceinline__ TokenScales(const Work& work, const Item& item) {
    for (int i = 0; i < kCount; ++i) {
      const int token = i * kWarp + lane();
      if (token < item.tokens.rows && item.tokens.expert >= 0) values[i] = work.scales[item.tokens.first + token].x;
    }
  }
  /// That of the first or the second token of a thread's `vector`-th four sums.
  __device__ float of(int vector, int token) const {
    return __shfl_sync(kAllLanes, values[vector / 4], vector % 4 * 8 + token + threadIdx.x % 4 * 2);
  }

  static constexpr int kCount = (kVectors + 3) / 4;
  float values[kCount] = {};
};

/// All residuals are read before anything is written,
/// as the output may be the same memory.
template <int kVectors>
__device__ __forceinline__ void write_tile(const Work& work, const Item& item, const TokenScales<kVectors>& scales,
                                           float (&sums)[kVectors][4]) {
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
  float unsound[4] = {};
#pragma unroll
  for (int i = 0; i < 2 * kVectors; ++i) {
    const float scale = scales.of(i / 2, i % 2);
    for (int j = i % 2; j < 4; j += 2) {
      sums[i / 2][j] *= scale;
      if (results.token_of(i / 2 * 4 + j) < results.tokens) unsound[j] = fmaf(sums[i / 2][j], 0, unsound[j]);
    }
  }
  if ((results.has_row[0] && unsound[0] + unsound[1] != 0) || (results.has_row[1] && unsound[2] + unsound[3] != 0)) {
    float copy[4 * kVectors];
    for_each_sum([&](float sum, int i) { copy[i] = sum; });
    mend_sums(work, item, copy, 4 * kVectors);
    for_each_sum([&](float& sum, int i) { sum = copy[i]; });
  }
  if (matrix.bias && item.tokens.expert >= 0) {
    const Floats own = matrix.bias + (item.tokens.expert * matrix.rows + results.row);
    const float biases[] = {results.has_row[0] ? own[0] : 0, results.has_row[1] ? own[results.apart] : 0};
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

template <int kTokens>
__global__ __launch_bounds__(kThreads,
                             blocks_together(kTokens)) void multiply_tiles(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  TokenRing<kTokens> tokens(barriers[0]);
  Ring weights(barriers[1], tile_memory() + tokens.kSlots * tokens.kSlotBytes, work.span_slot_bytes, work.span_slots);
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  trigger_next_launch();
  const bool feeds_weights = warp_number() > kMultipliers / kWarp;
  if (!feeds_weights || work.products.tiles != nullptr) grid_dependency_sync();
  if (feeds_weights) return feed_weights(work, weights);
  if (warp_number() == kMultipliers / kWarp) {
    if (threadIdx.x == kMultipliers)
      feed_tokens(work, Ring(barriers[0], tile_memory(), tokens.kSlotBytes, tokens.kSlots));
    return;
  }
  for (int number = blockIdx.x, items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const TokenScales<kTokens / 8> scales(work, item);
    float sums[kTokens / 8][4] = {};
    with_format(work.products.matrices[item.matrix].dtype, [&]<class Format>(Format) {
      if (item.tokens.expert < 0) return;
      pin(sums);
      multiply_spans<Format>(sums, item.last_span - item.first_span, weights, tokens);
      pin(sums);
    });
    if (work.splits == 1) {
      write_tile(work, item, scales, sums);
      continue;
    }
#pragma unroll
    for (int n = 0; n < kTokens / 8; ++n) {
      if (8 * n < item.tokens.rows)
        work.partials[(number * (kTokens / 8) + n) * kMultipliers + threadIdx.x] = {sums[n][0], sums[n][1], sums[n][2],
                                                                                    sums[n][3]};
    }
  }
}

constexpr int kMaxSplits = 16;

/// A block owns eight tokens of a tile.
__global__ __launch_bounds__(kMultipliers) void combine_splits(const __grid_constant__ Work work) {
  const int vectors = work.tile_height / 8;
  const int vector = blockIdx.x % vectors;
  const int first = blockIdx.x / vectors * work.splits;
  Item item = work.item(first);
  item.tokens.first += 8 * vector;
  item.tokens.rows = ::min(8, item.tokens.rows - 8 * vector);
  warm_up(work);
  wait_for_previous_grid();
  if (item.tokens.rows <= 0) return;
  const TokenScales<1> scales(work, item);
  float sums[1][4] = {};
#pragma unroll 1
  for (int split = 0; split < work.splits; split += kMaxSplits / 2) {
    float4 parts[kMaxSplits / 2] = {};
#pragma unroll
    for (int i = 0; i < kMaxSplits / 2; ++i) {
      if (split + i < work.splits)
        parts[i] = work.partials[((first + split + i) * vectors + vector) * kMultipliers + threadIdx.x];
    }
#pragma unroll
    for (const float4& part : parts)
      sums[0][0] += part.x, sums[0][1] += part.y, sums[0][2] += part.z, sums[0][3] += part.w;
  }
  write_tile(work, item, scales, sums);
}

/// As many as keep the busiest multiprocessor's work least, counted in spans.
int choose_splits(int64_t tiles, int spans, int tokens, int multiprocessors) {
  constexpr double kStart = 1, kLaunch = 2, kPartialsOfToken = 1.0 / 64;
  // One block alone takes this share of the time that two take together.
  const double least_blocks = blocks_together(tokens) == 2 ? 1.4 : 1;
  const auto cost = [&](int splits) {
    const int64_t items = ceil_div(tiles * splits, multiprocessors);
    const double work = std::max<double>(items, least_blocks) * (ceil_div(spans, splits) + kStart);
    return work + (splits > 1 ? kLaunch + items * tokens * kPartialsOfToken : 0);
  };
  int best = 1;
  for (int splits = 2; splits <= std::min(spans, kMaxSplits) && tiles <= 4 * multiprocessors; ++splits) {
    if (cost(splits) < cost(best)) best = splits;
  }
  return best;
}

/// An expert's rows vary, so its tile is well above their average.
int tile_height_for(const Projection& call) {
  const int64_t tokens = call.counts ? call.tokens() * 3 / 2 / call.experts() : call.tokens();
  return tokens <= 32 ? 32 : tokens <= 64 ? 64 : 128;
}

/// The outputs and the residual are f32.
void plan_products(const Projection& call, PlanBuilder& plan) {
  const Gpu& gpu = Gpu::of(plan);
  const int height = tile_height_for(call);
  const RowTiles tiles = call.counts ? plan_row_tiles(plan, call.counts, call.tokens(), height) : RowTiles{};
  const NarrowTokens tokens = plan_narrow_tokens(call, DType::f16, plan, height, tiles);
  Work sizes{};
  sizes.tile_height = height;
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    if (y) sizes.row_tiles_of[i] = ceil_div(y.size(1), call.epilogue == Epilogue::gate ? kTileRows / 2 : kTileRows);
    sizes.row_tiles += sizes.row_tiles_of[i];
    sizes.span_slot_bytes = std::max(sizes.span_slot_bytes, kTileRows * span_row_bytes(weight.dtype()));
  }
  const int token_bytes = token_rounds(height) * kSpanBatches * height * kTokenBytes;
  sizes.span_slots = std::min(kMaxSlots, (ring_bytes(height) - token_bytes) / sizes.span_slot_bytes);
  const int blocks = blocks_together(height) * gpu.multiprocessors();
  const int64_t most_tiles = tokens.values.size(0) / height * sizes.row_tiles;
  require(most_tiles <= INT32_MAX / 2, "the product has {} tiles, above the limit of 2^30", most_tiles);
  sizes.splits =
      call.counts ? 1 : choose_splits(most_tiles, tokens.values.size(1) / kSpanValues, height, gpu.multiprocessors());
  const Tensor partials =
      plan.temporary({sizes.splits > 1 ? most_tiles * sizes.splits : 0, kTileRows, height}, DType::f32);
  const auto kernel = height == 32 ? multiply_tiles<32> : height == 64 ? multiply_tiles<64> : multiply_tiles<128>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), ring_bytes(height) + kSwizzleBytes);
  const Grid grid{std::min<int64_t>(most_tiles * sizes.splits, blocks), kThreads,
                  token_bytes + sizes.span_slots * sizes.span_slot_bytes + kSwizzleBytes};
  plan.launch([=](const Run& run) {
    Work work = sizes;
    work.products = Products::bind(run, call, tiles);
    work.narrow_tokens = run.data(tokens.values);
    work.scales = run.data<float2>(tokens.scales);
    work.partials = run.data<float4>(partials);
    launch(run, kernel, grid, work);
    if (work.splits > 1) launch(run, combine_splits, {most_tiles * height / 8, kMultipliers}, work);
  });
}

}  // namespace

void plan_dequant_matmul(const Projection& given, PlanBuilder& plan) {
  Projection call = given;
  call.residual = ops::widened(plan, call.residual);
  // Only a single output may be narrow.
  const Tensor& y = given.matrices[0].y;
  if (y.dtype() != DType::f32) call.matrices[0].y = plan.temporary(y.shape(), DType::f32);
  plan_products(call, plan);
  if (y.dtype() != DType::f32) ops::copy_into(plan, call.matrices[0].y, y);
}

}  // namespace frit::cuda
