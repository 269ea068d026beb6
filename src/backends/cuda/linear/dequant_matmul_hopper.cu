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
__device__ __forceinline__ void finish_tile(const Work& work, const Item& item, const TokenScales<kVectors>& scales,
                                            float (&sums)[kVectors][4]) {
  scales.apply(sums);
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
__global__ __launch_bounds__(kThreads,
                             blocks_together(kTokens)) void multiply_tiles(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  TokenRing<kTokens> tokens(barriers[0]);
  Ring weights(barriers[1], tile_memory() + tokens.kSlots * tokens.kSlotBytes, work.span_slot_bytes, work.span_slots);
  if (start_feeds(work, barriers, Ring(barriers[0], tile_memory(), tokens.kSlotBytes, tokens.kSlots), kSpanBatches,
                  weights))
    return;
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
      finish_tile(work, item, scales, sums);
    } else {
      write_partials(work, number, item, sums);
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
  finish_tile(work, item, scales, sums);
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

TileKernel dequantising_kernel(const Projection& call, int height) {
  TileKernel kernel{.function = height == 32   ? multiply_tiles<32>
                                : height == 64 ? multiply_tiles<64>
                                               : multiply_tiles<128>,
                    .token_bytes = token_rounds(height) * kSpanBatches * height * kTokenBytes};
  for (const auto& [weight, bias, y] : call.matrices)
    kernel.span_slot_bytes = std::max(kernel.span_slot_bytes, kTileRows * span_row_bytes(weight.dtype()));
  kernel.span_slots = std::min(kMaxSlots, (ring_bytes(height) - kernel.token_bytes) / kernel.span_slot_bytes);
  return kernel;
}

/// The outputs and the residual are f32.
void plan_products(const Projection& call, PlanBuilder& plan) {
  const Gpu& gpu = Gpu::of(plan);
  const int height = tile_height_for(call);
  const RowTiles tiles = call.counts ? plan_row_tiles(plan, call.counts, call.tokens(), height) : RowTiles{};
  // Lower tiles wait for memory, and would gain nothing by rounding their tokens to 8 bits.
  const bool in_float8 = has_float8_weights(call) && call.precision == Precision::low && height == 128;
  const TileKernel kernel = in_float8 ? float8_kernel() : dequantising_kernel(call, height);
  const NarrowTokens tokens = plan_narrow_tokens(call, in_float8 ? DType::f8_e4m3 : DType::f16, plan, height, tiles);
  Work sizes{};
  sizes.tile_height = height;
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    if (y) sizes.row_tiles_of[i] = ceil_div(y.size(1), call.epilogue == Epilogue::gate ? kTileRows / 2 : kTileRows);
    sizes.row_tiles += sizes.row_tiles_of[i];
  }
  sizes.span_slots = kernel.span_slots;
  sizes.span_slot_bytes = kernel.span_slot_bytes;
  const int blocks = blocks_together(height) * gpu.multiprocessors();
  const int64_t most_tiles = tokens.values.size(0) / height * sizes.row_tiles;
  require(most_tiles <= INT32_MAX / 2, "the product has {} tiles, above the limit of 2^30", most_tiles);
  sizes.splits =
      call.counts ? 1 : choose_splits(most_tiles, tokens.values.size(1) / kSpanValues, height, gpu.multiprocessors());
  const Tensor partials =
      plan.temporary({sizes.splits > 1 ? most_tiles * sizes.splits : 0, kTileRows, height}, DType::f32);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel.function), ring_bytes(height) + kSwizzleBytes);
  const Grid grid{std::min<int64_t>(most_tiles * sizes.splits, blocks), kThreads,
                  kernel.token_bytes + sizes.span_slots * sizes.span_slot_bytes + kSwizzleBytes};
  plan.launch([=](const Run& run) {
    Work work = sizes;
    work.products = Products::bind(run, call, tiles);
    work.narrow_tokens = run.data(tokens.values);
    work.scales = run.data<float2>(tokens.scales);
    work.partials = run.data<float4>(partials);
    launch(run, kernel.function, grid, work);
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
