// Several tokens by weights in block formats, on Hopper's tensor cores. The tokens are f16. The weights are read once,
// and are dequantised in registers: a lane has one row of each of its warp's panels, and every fourth word of its
// quants.
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/linear/dequantise.cuh"
#include "cuda/linear/weight_tiles.cuh"

namespace frit::cuda {
namespace {

using namespace weight_tiles;

/// A batch is the depth of one tile of tokens.
constexpr int kBatchSteps = kTileDepth / kStepValues;
constexpr int kSpanBatches = kSpanValues / kTileDepth;
static_assert(kTokenBytes == 2 * kTileDepth);

/// With few tokens the dequantising is the work, and it takes the warps of two blocks to keep a multiprocessor busy.
constexpr int blocks_together(int tokens) { return tokens <= 64 ? 2 : 1; }
constexpr int ring_bytes(int tokens) { return blocks_together(tokens) == 2 ? 110 << 10 : 224 << 10; }
/// The sums of 256 tokens need the registers of a whole third warpgroup.
constexpr int threads_for(int tokens) { return tokens == 256 ? kMultipliers + kWarpgroup : kThreads; }
/// How many spans the ring of tokens holds.
constexpr int token_rounds(int tokens) { return tokens == 64 || tokens == 256 ? 1 : 2; }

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

/// Shared memory has the ring of tokens, then the codebooks if any weight needs them, and then the ring of weights.
template <int kTokens>
__device__ uint32_t* codebooks_of() {
  return reinterpret_cast<uint32_t*>(tile_memory() + TokenRing<kTokens>::kSlots * TokenRing<kTokens>::kSlotBytes);
}

/// A few steps are dequantised while those before them are multiplied.
template <class Format, int kVectors>
__device__ __forceinline__ void multiply_spans(float (&sums)[kVectors][4], int spans, Ring& weights,
                                               TokenRing<8 * kVectors>& tokens) {
  constexpr int kUnitBytes = Span<Format>::kBytes;
  constexpr int kSteps = kSpanBatches * kBatchSteps;
  constexpr int kTogether = kVectors == 16 ? kBatchSteps : 2;
  const auto release_up_to = [&](int step) {
    if (step > 0 && step % kBatchSteps == 0) tokens.release(step / kBatchSteps - 1);
  };
  __builtin_assume(spans > 0);
#pragma unroll 1
  for (int span = 0; span < spans; ++span) {
    std::byte* units = weights.await_data() + threadIdx.x / kWarp * 2 * kUnitBytes;
    SpanDequantiser<Format> upper(units);
    SpanDequantiser<Format> lower(units + kUnitBytes);
    const uint64_t tiles = tokens.descriptor();
#pragma unroll
    for (int first = 0; first < kSteps; first += kTogether) {
      const int batch = first / kBatchSteps;
      uint32_t fragments[kTogether][4];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const uint2 quants = quants_of_panels<Format>(units, (first + i) * kStepValues, codebooks_of<8 * kVectors>());
        upper.dequantise(first + i, quants.x, fragments[i][0], fragments[i][2]);
        lower.dequantise(first + i, quants.y, fragments[i][1], fragments[i][3]);
      }
      // A wait before the dequantising would hold up its loads.
      if (first > kTogether) await_products<1>();
      release_up_to(first - kTogether);
      if (first % kBatchSteps == 0) tokens.await(batch);
      pin(fragments);
      begin_products();
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const int place = batch * tokens.kSlotBytes + 2 * kStepValues * (first % kBatchSteps + i);
        multiply_add<DType::f16>(sums, fragments[i], further(tiles, place));
      }
      commit_products();
    }
    weights.release();
    // With a product still running at the end of the loop, the assembler would run them all one at a time.
    await_products<0>();
    release_up_to(kSteps - kTogether);
    release_up_to(kSteps);
    tokens.advance();
  }
}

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

template <int kVectors>
__device__ __forceinline__ void finish_tile(const Work& work, const Item& item, float (&sums)[kVectors][4]) {
  const Results results(work, item);
  float unsound[4] = {};
#pragma unroll
  for (int i = 0; i < 4 * kVectors; ++i) {
    if (results.token_of(i) < results.tokens) unsound[i % 4] = fmaf(sums[i / 4][i % 4], 0, unsound[i % 4]);
  }
  if ((results.has_row[0] && unsound[0] + unsound[1] != 0) || (results.has_row[1] && unsound[2] + unsound[3] != 0)) {
    float copy[4 * kVectors];
#pragma unroll
    for (int i = 0; i < 4 * kVectors; ++i) copy[i] = sums[i / 4][i % 4];
    mend_sums(work, item, copy, 4 * kVectors);
#pragma unroll
    for (int i = 0; i < 4 * kVectors; ++i) sums[i / 4][i % 4] = copy[i];
  }
  write_tile(work, item, sums);
}

template <int kTokens>
__global__ __launch_bounds__(threads_for(kTokens),
                             blocks_together(kTokens)) void multiply_tiles(const __grid_constant__ Work work) {
  constexpr bool kMovesRegisters = threads_for(kTokens) > kThreads;
  __shared__ RingBarriers barriers[2];
  TokenRing<kTokens> tokens(barriers[0]);
  Ring weights(barriers[1], tile_memory() + work.spans_at, work.span_slot_bytes, work.span_slots);
  if (work.spans_at > tokens.kSlots * tokens.kSlotBytes) stage_codebooks(codebooks_of<kTokens>());
  start_rings(barriers);
  if (is_feeder()) {
    if constexpr (kMovesRegisters) keep_registers<40>();
    return feed(work, Ring(barriers[0], tile_memory(), tokens.kSlotBytes, tokens.kSlots), kSpanBatches, weights);
  }
  if constexpr (kMovesRegisters) claim_registers<232>();
  grid_dependency_sync();
  for (int number = work.first_number(), items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const TokenScales<kTokens / 8> scales(work, item);
    float sums[kTokens / 8][4] = {};
    with_format(work.products.matrices[item.matrix].dtype, [&]<class Format>(Format) {
      if (item.tokens.expert < 0) return;
      pin(sums);
      multiply_spans<Format>(sums, item.last_span - item.first_span, weights, tokens);
      pin(sums);
    });
    if (number < work.whole_tiles) {
      in_chunks<kTokens >= 128 ? 8 : 4>(item, scales, sums,
                                        [&](const Item& part, auto& some) { finish_tile(work, part, some); });
    } else {
      write_partials(work, number, item, sums);
    }
  }
}

constexpr int kMaxSplits = 16;
/// On each multiprocessor.
constexpr int kCombiningBlocks = 4;

/// A block owns `kVectors` times eight tokens of a tile.
template <int kVectors>
__global__ __launch_bounds__(kMultipliers, kCombiningBlocks) void combine_splits(const __grid_constant__ Work work) {
  constexpr int kAtOnce = 8 / kVectors;
  const int vectors = work.tile_height / 8;
  const int vector = blockIdx.x * kVectors % vectors;
  const int first = blockIdx.x * kVectors / vectors * work.splits;
  Item item = work.item(work.whole_tiles + first);
  item.tokens.first += 8 * vector;
  item.tokens.rows = ::min(8 * kVectors, item.tokens.rows - 8 * vector);
  warm_up(work);
  wait_for_previous_grid();
  if (item.tokens.rows <= 0) return;
  const TokenScales<kVectors> scales(work, item);
  float sums[kVectors][4] = {};
#pragma unroll 1
  for (int split = 0; split < work.splits; split += kAtOnce) {
    float4 parts[kAtOnce * kVectors] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce * kVectors; ++i) {
      const int own = split + i / kVectors;
      if (own < work.splits && i % kVectors * 8 < item.tokens.rows)
        parts[i] = work.partials[((first + own) * vectors + vector + i % kVectors) * kMultipliers + threadIdx.x];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * kVectors; ++i) {
      float(&own)[4] = sums[i % kVectors];
      own[0] += parts[i].x, own[1] += parts[i].y, own[2] += parts[i].z, own[3] += parts[i].w;
    }
  }
  scales.apply(sums);
  finish_tile(work, item, sums);
}

/// The first tiles are each one block's, and every other is split into so many parts.
struct Tiling {
  int height;
  int64_t whole_tiles;
  int splits = 1;
  /// The busiest multiprocessor's time, counted in spans of 128 tokens.
  double cost = 0;
};

/// Only a last round that leaves multiprocessors idle is worth splitting, or with few tokens all rounds. Tiles of the
/// same weights are split alike, so that a token's sums do not depend on its place.
Tiling cheapest_with_height(int height, int64_t tokens, int64_t row_tiles, int spans, int multiprocessors) {
  constexpr double kLaunch = 2, kPartialsOfToken = 1.0 / 64;
  const double span_cost = height > 128 ? 1.7 : 1;
  const int64_t token_tiles = ceil_div(tokens, height);
  const int64_t tiles = row_tiles * token_tiles;
  const bool shares = blocks_together(height) == 2;
  const auto cost_of = [&](int64_t count, int splits) {
    const int64_t items = ceil_div(count * splits, multiprocessors);
    // One block alone takes this share of the time that two take together. An item's start and end cost a span.
    const double work = std::max<double>(items, shares && count > 0 ? 1.4 : 0) * (ceil_div(spans, splits) + 1);
    return work * span_cost + (splits > 1 ? kLaunch + items * height * kPartialsOfToken : 0);
  };
  Tiling best{height, tiles, 1, cost_of(tiles, 1)};
  const int64_t whole = shares ? 0 : tiles / multiprocessors * multiprocessors / token_tiles * token_tiles;
  for (int splits = 2; splits <= std::min(spans, kMaxSplits) && tiles - whole <= 4 * multiprocessors; ++splits) {
    const double cost = cost_of(whole, 1) + cost_of(tiles - whole, splits);
    if (cost < best.cost) best = {height, whole, splits, cost};
  }
  return best;
}

Tiling choose_tiling(const Projection& call, int64_t row_tiles, const Gpu& gpu) {
  const auto height_for = [](int64_t tokens) { return tokens <= 32 ? 32 : tokens <= 64 ? 64 : 128; };
  // An expert's rows vary, so its tile is well above their average.
  if (call.counts) return {height_for(call.tokens() * 3 / 2 / call.experts()), INT32_MAX};
  const auto with_height = [&](int height) {
    return cheapest_with_height(height, call.tokens(), row_tiles, ceil_div(call.x.size(1), kSpanValues),
                                gpu.multiprocessors());
  };
  const Tiling low = with_height(height_for(call.tokens()));
  if (call.tokens() <= 128 || has_float8_weights(call)) return low;
  const Tiling tall = with_height(256);
  return tall.cost < low.cost ? tall : low;
}

TileKernel dequantising_kernel(const Projection& call, int height) {
  TileKernel kernel{.function = height == 32    ? multiply_tiles<32>
                                : height == 64  ? multiply_tiles<64>
                                : height == 128 ? multiply_tiles<128>
                                                : multiply_tiles<256>,
                    .spans_at = token_rounds(height) * kSpanBatches * height * kTokenBytes};
  for (const auto& [weight, bias, y] : call.matrices)
    kernel.span_slot_bytes = std::max(kernel.span_slot_bytes, kTileRows * span_row_bytes(weight.dtype()));
  if (has_codebooks(call)) kernel.spans_at += kCodebookBytes;
  kernel.span_slots = std::min(kMaxSlots, (ring_bytes(height) - kernel.spans_at) / kernel.span_slot_bytes);
  return kernel;
}

/// The outputs and the residual are f32.
void plan_products(const Projection& call, PlanBuilder& plan) {
  const Gpu& gpu = Gpu::of(plan);
  Work sizes{};
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    if (y) sizes.row_tiles_of[i] = ceil_div(y.size(1), call.epilogue == Epilogue::gate ? kTileRows / 2 : kTileRows);
    sizes.row_tiles += sizes.row_tiles_of[i];
  }
  const Tiling tiling = choose_tiling(call, sizes.row_tiles, gpu);
  const int height = sizes.tile_height = tiling.height;
  const RowTiles tiles = call.counts ? plan_row_tiles(plan, call.counts, call.tokens(), height) : RowTiles{};
  // Lower tiles wait for memory, and would gain nothing by rounding their tokens to 8 bits.
  const bool in_float8 = has_float8_weights(call) && call.precision == Precision::low && height == 128;
  const TileKernel kernel = in_float8 ? float8_kernel() : dequantising_kernel(call, height);
  const NarrowTokens tokens = plan_narrow_tokens(call, in_float8 ? DType::f8_e4m3 : DType::f16, plan, height, tiles);
  sizes.spans_at = kernel.spans_at;
  sizes.span_slots = kernel.span_slots;
  sizes.span_slot_bytes = kernel.span_slot_bytes;
  const int blocks = blocks_together(height) * gpu.multiprocessors();
  const int64_t most_tiles = tokens.values.size(0) / height * sizes.row_tiles;
  require(most_tiles <= INT32_MAX / 2, "the product has {} tiles, above the limit of 2^30", most_tiles);
  sizes.whole_tiles = std::min(tiling.whole_tiles, most_tiles);
  sizes.splits = tiling.splits;
  const int64_t split_tiles = most_tiles - sizes.whole_tiles;
  const Tensor partials = plan.temporary({split_tiles * sizes.splits, kTileRows, height}, DType::f32);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel.function), ring_bytes(height) + kSwizzleBytes);
  const Grid grid{std::min<int64_t>(sizes.whole_tiles + partials.size(0) + 1, blocks), threads_for(height),
                  kernel.spans_at + sizes.span_slots * sizes.span_slot_bytes + kSwizzleBytes};
  plan.launch([=, &gpu](const Run& run) {
    Work work = sizes;
    work.products = Products::bind(run, call, tiles);
    work.narrow_tokens = run.data(tokens.values);
    work.scales = run.data<float2>(tokens.scales);
    work.partials = run.data<float4>(partials);
    launch(run, kernel.function, grid, work);
    // More blocks than all multiprocessors hold at once would each wait for memory in turn.
    const int vectors = split_tiles * height / 8 > kCombiningBlocks * gpu.multiprocessors() ? 4 : 1;
    launch(run, vectors > 1 ? combine_splits<4> : combine_splits<1>, {split_tiles * height / 8 / vectors, kMultipliers},
           work);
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
