// Several tokens by weights in block formats, on Hopper's tensor cores. The weights are read once, and are dequantised
// in registers, as the left operand of the products.
//
// A first launch normalises the tokens, and lays them out in f16 as the tensor cores read them. In the second, one
// block stays on each multiprocessor and takes tiles of 128 weight rows by up to 128 tokens. Two warps have the copy
// engine fill a ring of packed spans and a ring of tokens. Each of the other eight owns two panels: a lane has one row
// of each, and every fourth word of its quants. If there are too few tiles, blocks share a tile's spans, and the last
// to finish adds up their sums in a fixed order.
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
  /// [items, a thread's sums, threads]
  float* partials;
  int* arrived;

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

/// Each batch is dequantised while the one before it is multiplied.
template <class Format, int kVectors>
__device__ __forceinline__ void multiply_spans(float (&sums)[kVectors][4], int spans, Ring& weights, Ring& tokens) {
  constexpr int kUnitBytes = Span<Format>::kBytes;
  __builtin_assume(spans > 0);
  uint32_t fragments[2][kBatchSteps][4];
#pragma unroll 1
  for (int span = 0; span < spans; ++span) {
    std::byte* units = weights.await_data() + threadIdx.x / kWarp * 2 * kUnitBytes;
    SpanDequantiser<Format> upper(units);
    SpanDequantiser<Format> lower(units + kUnitBytes);
#pragma unroll
    for (int batch = 0; batch < kSpanBatches; ++batch) {
      auto& own = fragments[batch % 2];
#pragma unroll
      for (int step = 0; step < kBatchSteps; ++step) {
        upper.dequantise(batch * kBatchSteps + step, own[step][0], own[step][2]);
        lower.dequantise(batch * kBatchSteps + step, own[step][1], own[step][3]);
      }
      const uint64_t tile = tile_descriptor(tokens.await_data());
      pin(own);
      begin_products();
#pragma unroll
      for (int step = 0; step < kBatchSteps; ++step)
        multiply_add<DType::f16>(sums, own[step], further(tile, 2 * kStepValues * step));
      commit_products();
      await_products<1>();
      if (batch > 0) tokens.release();
    }
    weights.release();
    // With a product still running at the end of the loop, the assembler would run them all one at a time.
    await_products<0>();
    tokens.release();
  }
}

/// Publishes this item's sums. True in the block that is the last to do so, which then has those of the whole tile.
template <int kVectors>
__device__ __forceinline__ bool combine_splits(const Work& work, int number, float (&sums)[kVectors][4]) {
  const auto sums_of = [&](int item) {
    return reinterpret_cast<float4*>(work.partials) + item * kVectors * kMultipliers + threadIdx.x;
  };
#pragma unroll
  for (int n = 0; n < kVectors; ++n)
    sums_of(number)[n * kMultipliers] = {sums[n][0], sums[n][1], sums[n][2], sums[n][3]};
  const int tile = number / work.splits;
  __threadfence();
  meet_threads<kMultipliers>(2);
  if (!any_of_threads<kMultipliers>(1, threadIdx.x == 0 && atomicAdd(work.arrived + tile, 1) == work.splits - 1))
    return false;
  __threadfence();
  if (threadIdx.x == 0) work.arrived[tile] = 0;
  for (auto& four : sums) four[0] = four[1] = four[2] = four[3] = 0;
#pragma unroll(kVectors <= 4 ? 2 : 1)
  for (int split = 0; split < work.splits; ++split) {
#pragma unroll
    for (int n = 0; n < kVectors; ++n) {
      const float4 part = __ldcg(sums_of(tile * work.splits + split) + n * kMultipliers);
      sums[n][0] += part.x, sums[n][1] += part.y, sums[n][2] += part.z, sums[n][3] += part.w;
    }
  }
  return true;
}

/// All residuals are read before anything is written, as the output may be the same memory.
template <int kVectors>
__device__ __forceinline__ void write_tile(const Work& work, const Item& item, float (&sums)[kVectors][4]) {
  const Products& p = work.products;
  const WeightMatrix& matrix = p.matrices[item.matrix];
  const int first_token = item.tokens.first + threadIdx.x % 4 * 2;
  const int last_token = item.tokens.first + item.tokens.rows - 1;
  const int outputs = matrix.rows;
  int rows[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) rows[side] = work.first_row(item, threadIdx.x / kWarp * 2 + side) + lane() / 4;
  const auto for_each_sum = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kVectors; ++i) visit(sums[i / 4][i % 4], first_token + i / 4 * 8 + i % 2, i / 2 % 2);
  };
  if (item.tokens.expert >= 0) {
    const int expert_row = item.tokens.expert * outputs;
    float unsound = 0;
    for_each_sum([&](float& sum, int token, int side) {
      sum = token <= last_token && rows[side] < outputs ? sum * work.scales[token].x : 0;
      unsound = fmaf(sum, 0, unsound);
    });
#pragma unroll 1
    for (int i = 0; unsound != 0 && i < 4 * kVectors; ++i) {
      const int own_token = first_token + i / 4 * 8 + i % 2;
      const int own_side = i / 2 % 2;
      const int row = own_side == 0 ? rows[0] : rows[1];
      if (own_token > last_token || row >= outputs) continue;
      float own = 0;
      for_each_sum([&](float sum, int token, int side) { own = token == own_token && side == own_side ? sum : own; });
      if (isfinite(own)) continue;
      own =
          exact_product(p, p.is_gated ? own_side : item.matrix, expert_row + row, own_token) * work.scales[own_token].y;
      for_each_sum([&](float& sum, int token, int side) { sum = token == own_token && side == own_side ? own : sum; });
    }
    if (matrix.bias) {
      const float biases[] = {matrix.bias[expert_row + ::min(rows[0], outputs - 1)],
                              matrix.bias[expert_row + ::min(rows[1], outputs - 1)]};
      for_each_sum([&](float& sum, int, int side) { sum += biases[side]; });
    }
  }
  if (p.residual) {
    const auto* residual = reinterpret_cast<const float*>(p.residual.first.data);
    for_each_sum([&](float& sum, int token, int side) {
      sum += token <= last_token && rows[side] < outputs ? residual[token * p.residual.stride + rows[side]] : 0;
    });
  }
  if (p.is_gated) {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) {
      float& gate = sums[i / 2][i % 2];
      gate = activate(p.activation, gate, sums[i / 2][2 + i % 2]);
    }
    rows[1] = outputs;
  }
  auto* const y = reinterpret_cast<float*>(matrix.y.first.data);
  const int64_t stride = matrix.y.stride;
  for_each_sum([&](float sum, int token, int side) {
    if (token <= last_token && rows[side] < outputs) y[token * stride + rows[side]] = sum;
  });
}

constexpr int kTokenSlots = 8;
/// With few tokens the dequantising is the work, and it takes the warps of two blocks to keep a multiprocessor busy.
constexpr int blocks_together(int tokens) { return tokens <= 32 ? 2 : 1; }
constexpr int ring_bytes(int tokens) { return blocks_together(tokens) == 2 ? 110 << 10 : 224 << 10; }

template <int kTokens>
__global__ __launch_bounds__(kThreads,
                             blocks_together(kTokens)) void multiply_tiles(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  constexpr int kSlotBytes = kTokens * kTokenBytes;
  Ring tokens(barriers[0], tile_memory(), kSlotBytes, kTokenSlots);
  Ring weights(barriers[1], tile_memory() + kTokenSlots * kSlotBytes, work.span_slot_bytes, work.span_slots);
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  trigger_next_launch();
  const bool feeds_weights = warp_number() > kMultipliers / kWarp;
  if (!feeds_weights || work.products.tiles != nullptr) grid_dependency_sync();
  if (feeds_weights) return feed_weights(work, weights);
  if (warp_number() == kMultipliers / kWarp) {
    if (threadIdx.x == kMultipliers) feed_tokens(work, tokens);
    return;
  }
  for (int number = blockIdx.x, items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    float sums[kTokens / 8][4] = {};
    with_format(work.products.matrices[item.matrix].dtype, [&]<class Format>(Format) {
      if (item.tokens.expert < 0) return;
      pin(sums);
      multiply_spans<Format>(sums, item.last_span - item.first_span, weights, tokens);
      pin(sums);
    });
    if (work.splits == 1 || combine_splits(work, number, sums)) write_tile(work, item, sums);
  }
}

/// As many as keep the busiest block's work least. Starting a tile costs about a span, and combining more.
int choose_splits(int64_t tiles, int spans, int tokens, int blocks) {
  constexpr int kMaxSplits = 16;
  const auto cost = [&](int splits) {
    const double combining = splits > 1 ? 1 + tokens / 64.0 * (1 + splits / 4.0) : 0;
    return ceil_div(tiles * splits, blocks) * (ceil_div(spans, splits) + 1 + combining);
  };
  int best = 1;
  for (int splits = 2; splits <= std::min(spans, kMaxSplits) && tiles <= LaunchTarget::kCounters; ++splits) {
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
  const int token_bytes = kTokenSlots * height * kTokenBytes;
  sizes.span_slots = std::min(kMaxSlots, (ring_bytes(height) - token_bytes) / sizes.span_slot_bytes);
  const int blocks = blocks_together(height) * gpu.multiprocessors();
  const int64_t most_tiles = tokens.values.size(0) / height * sizes.row_tiles;
  require(most_tiles <= INT32_MAX / 2, "the product has {} tiles, above the limit of 2^30", most_tiles);
  sizes.splits = call.counts ? 1 : choose_splits(most_tiles, tokens.values.size(1) / kSpanValues, height, blocks);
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
    work.partials = run.data<float>(partials);
    work.arrived = LaunchTarget::of(run).counters;
    launch(run, kernel, grid, work);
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
