// Several tokens by weights in block formats, on Hopper's tensor cores. The weights are read once, and are dequantised
// in registers, as the left operand of the products.
//
// A first launch normalises the tokens, and lays them out in bf16 as the tensor cores read them. In the second, one
// block stays on each multiprocessor and takes tiles of 128 weight rows by up to 128 tokens. Two warps have the copy
// engine fill a ring of packed spans and a ring of tokens. Each of the other eight owns two panels: a lane has one row
// of each, and every fourth word of its quants. If there are too few tiles, blocks share a tile's spans, and the last
// to finish adds up their sums in a fixed order.
#include <bit>

#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/hopper/ring.cuh"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/blocks.cuh"
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kMultipliers = 2 * kWarpgroup;
constexpr int kThreads = kMultipliers + 2 * kWarp;
constexpr int kTilePanels = 16;
constexpr int kTileRows = kTilePanels * kPanelRows;
/// A step is the depth of one product, and a batch that of one tile of tokens.
constexpr int kStep = 16;
constexpr int kBatchSteps = kTileDepth / kStep;
constexpr int kSpanBatches = kSpanValues / kTileDepth;
constexpr int kTokenBytes = 2 * kTileDepth;
/// Beyond this many tokens, dequantising the weights once for cuBLASLt is quicker.
constexpr int kMaxTokens = 1024;

struct Tokens {
  Rows x;
  Floats norm_weight;
  float eps;
  int columns;
  int count;
  int spans;
  int per_tile;
  /// [tiles, batches, tokens of a tile, 128 swizzled bytes]
  std::byte* arranged;
  /// The norm's factor for each token, which is applied to the products.
  float* scales;

  __device__ std::byte* batch(int tile, int index) const {
    return arranged + (int64_t{tile} * spans * kSpanBatches + index) * per_tile * kTokenBytes;
  }
};

/// A block owns a token. A lane's word of quants meets the columns 2l, 2l + 1, 2l + 8 and 2l + 9 of a step.
__global__ void arrange_tokens(const __grid_constant__ Tokens t) {
  wait_for_previous_grid();
  const int token = blockIdx.x % t.per_tile;
  float squares = 0;
  for (int column = threadIdx.x * kStep; column < t.spans * kSpanValues; column += blockDim.x * kStep) {
    Vec8 halves[2] = {};
    if (column < t.columns) {
      const RawVec8 raw[] = {RawVec8(t.x[blockIdx.x] + column), RawVec8(t.x[blockIdx.x] + (column + kVec8))};
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        halves[h] = raw[h].as(t.x.first.dtype);
        if (!t.norm_weight) continue;
        const Vec8 weights = load_vec8(t.norm_weight + (column + h * kVec8));
        for (int i = 0; i < kVec8; ++i) squares += halves[h][i] * halves[h][i], halves[h][i] *= weights[i];
      }
    }
    auto* row = reinterpret_cast<uint4*>(t.batch(blockIdx.x / t.per_tile, column / kTileDepth) + token * kTokenBytes);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const auto pair = [&](int lane) {
        const int at = lane % 2 * 4 + 2 * h;
        return narrow_pair(DType::bf16, halves[lane / 2][at], halves[lane / 2][at + 1]);
      };
      row[(column % kTileDepth / kVec8 + h) ^ token % 8] = {pair(0), pair(1), pair(2), pair(3)};
    }
  }
  const float scale = t.norm_weight ? rsqrtf(reduce_block(squares, Add()) / t.columns + t.eps) : 1;
  if (threadIdx.x == 0) t.scales[blockIdx.x] = scale;
}

struct Matrix {
  const std::byte* data;
  int64_t row_bytes;
  int rows;
  int tiles;
  int unit_bytes;
  DType dtype;
  Floats bias;
  float* y;
  int64_t y_stride;
};

/// Some spans of one tile.
struct Item {
  int number;
  int matrix;
  int row_tile;
  int token_tile;
  int first_span;
  int last_span;
};

struct Work {
  Tokens tokens;
  Matrix matrices[3];
  /// A tile's panels come from the first two matrices in turn, which are the gate and the up projection.
  bool is_gated;
  kernels::GatedActivation activation;
  const float* residual;
  int64_t residual_stride;
  int token_tiles;
  int splits;
  int items;
  int span_slots;
  int span_slot_bytes;
  /// [items, a thread's sums, threads]
  float* partials;
  int* arrived;

  __device__ Item item(int number) const {
    const int split = number % splits;
    Item item{number,
              0,
              number / splits / token_tiles,
              number / splits % token_tiles,
              split * tokens.spans / splits,
              (split + 1) * tokens.spans / splits};
    for (; item.row_tile >= matrices[item.matrix].tiles; ++item.matrix) item.row_tile -= matrices[item.matrix].tiles;
    return item;
  }
  __device__ int first_row(const Item& item, int panel) const {
    return (is_gated ? item.row_tile * kTilePanels / 2 + panel / 2 : item.row_tile * kTilePanels + panel) * kPanelRows;
  }
};

/// A lane owns a panel. One past the end of the matrix is not copied, and what its rows give is not written.
__device__ void feed_weights(const Work& work, Ring ring) {
  const int panel = threadIdx.x % kWarp;
  for (int number = blockIdx.x; number < work.items; number += gridDim.x) {
    const Item item = work.item(number);
    const Matrix& matrix = work.matrices[work.is_gated ? panel % 2 : item.matrix];
    const int row = work.first_row(item, panel);
    const bool is_real = panel < kTilePanels && row < matrix.rows;
    const int bytes = __popc(__ballot_sync(kAllLanes, is_real)) * matrix.unit_bytes;
    for (int span = item.first_span; span < item.last_span; ++span) {
      const auto [to, filled] = ring.await_room();
      if (panel == 0) filled.arrive_expecting(bytes);
      __syncwarp();
      if (is_real) {
        copy_bytes(to + panel * matrix.unit_bytes, matrix.data + row * matrix.row_bytes + span * matrix.unit_bytes,
                   matrix.unit_bytes, filled);
      }
    }
  }
}

__device__ void feed_tokens(const Work& work, Ring ring) {
  const Tokens& tokens = work.tokens;
  for (int number = blockIdx.x; number < work.items; number += gridDim.x) {
    const Item item = work.item(number);
    const int bytes = ::min(tokens.per_tile, tokens.count - item.token_tile * tokens.per_tile) * kTokenBytes;
    for (int batch = item.first_span * kSpanBatches; batch < item.last_span * kSpanBatches; ++batch) {
      const auto [to, filled] = ring.await_room();
      filled.arrive_expecting(bytes);
      copy_bytes(to, tokens.batch(item.token_tile, batch), bytes, filled);
    }
  }
}

/// One row's span in shared memory, as its four lanes dequantise it. Each works out a quarter of the groups' factors.
template <class Format>
class SpanDecoder {
 public:
  __device__ explicit SpanDecoder(std::byte* unit) : unit_(unit) {
#pragma unroll
    for (int i = 0; i < kGroups / 4; ++i) {
      const unsigned first = (4 * i | quarter()) * Format::kGroup;
      const int group = first % Format::kValues / Format::kGroup;
      scales_[i] = Format::scale(block_at(first), group);
      addends_[i] = -kBase * scales_[i] - offset_of<Format>(block_at(first), group, scales_[i]);
    }
  }

  /// This lane's four weights of a step. Steps are asked for in order.
  __device__ __forceinline__ void dequantise(int step, uint32_t& first_pair, uint32_t& second_pair) {
    const int first = step * kStep;
    if (first % Format::kGroup == 0) {
      const int group = first / Format::kGroup;
      scale_ = __shfl_sync(kAllLanes, scales_[group / 4], group % 4, 4);
      addend_ = Format::kHasMin ? __shfl_sync(kAllLanes, addends_[group / 4], group % 4, 4)
                                : -(kBase + Format::kZero) * scale_;
    }
    const uint32_t quants = Format::quants(block_at(first), first % Format::kValues / 4 | quarter());
    const auto weight = [&](int byte) {
      // The byte is put where its lowest bit counts 1, in the float `kBase`.
      const uint32_t selector = 0x7444 & ~(0xF << kPlace) | byte << kPlace;
      return fmaf(__uint_as_float(__byte_perm(quants, __float_as_uint(kBase), selector)), scale_, addend_);
    };
    first_pair = narrow_pair(DType::bf16, weight(0), weight(1));
    second_pair = narrow_pair(DType::bf16, weight(2), weight(3));
  }

 private:
  static constexpr int kGroups = kSpanValues / Format::kGroup;
  static constexpr float kBase = Format::kBits < 8 ? 128 : 32768;
  static constexpr int kPlace = Format::kBits < 8 ? 8 : 4;

  __device__ static unsigned quarter() { return threadIdx.x % 4; }
  __device__ PackedBlock<Format> block_at(unsigned value) const {
    return {unit_, 0, threadIdx.x % kWarp / 4, value / Format::kValues};
  }

  std::byte* unit_;
  float scales_[kGroups / 4];
  float addends_[kGroups / 4];
  float scale_;
  float addend_;
};

/// Each batch is dequantised while the one before it is multiplied.
template <class Format, int kVectors>
__device__ __forceinline__ void multiply_spans(float (&sums)[kVectors][4], int spans, Ring& weights, Ring& tokens) {
  constexpr int kUnitBytes = Span<Format>::kBytes;
  __builtin_assume(spans > 0);
  uint32_t fragments[2][kBatchSteps][4];
#pragma unroll 1
  for (int span = 0; span < spans; ++span) {
    std::byte* units = weights.await_data() + threadIdx.x / kWarp * 2 * kUnitBytes;
    SpanDecoder<Format> upper(units);
    SpanDecoder<Format> lower(units + kUnitBytes);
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
        multiply_add<DType::bf16>(sums, own[step], further(tile, 2 * kStep * step));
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
#pragma unroll(kVectors <= 2 ? 4 : 1)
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
  const Matrix& matrix = work.matrices[item.matrix];
  const int first_token = item.token_tile * kVectors * 8 + threadIdx.x % 4 * 2;
  const int last_token = work.tokens.count - 1;
  int rows[2];
  float biases[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    rows[side] = work.first_row(item, threadIdx.x / kWarp * 2 + side) + threadIdx.x % kWarp / 4;
    biases[side] = matrix.bias ? matrix.bias[::min(rows[side], matrix.rows - 1)] : 0;
  }
  const auto for_each_sum = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kVectors; ++i) visit(sums[i / 4][i % 4], first_token + i / 4 * 8 + i % 2, i / 2 % 2);
  };
  if (work.tokens.norm_weight) {
    for_each_sum([&](float& sum, int token, int) { sum *= work.tokens.scales[::min(token, last_token)]; });
  }
  for_each_sum([&](float& sum, int, int side) { sum += biases[side]; });
  if (work.residual != nullptr) {
    for_each_sum([&](float& sum, int token, int side) {
      const bool is_real = token <= last_token && rows[side] < matrix.rows;
      sum += is_real ? work.residual[token * work.residual_stride + rows[side]] : 0;
    });
  }
  if (work.is_gated) {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) {
      float& gate = sums[i / 2][i % 2];
      gate = activate(work.activation, gate, sums[i / 2][2 + i % 2]);
    }
    rows[1] = matrix.rows;
  }
  float* const y = matrix.y;
  const int64_t stride = matrix.y_stride;
  const int outputs = matrix.rows;
  for_each_sum([&](float sum, int token, int side) {
    if (token <= last_token && rows[side] < outputs) y[token * stride + rows[side]] = sum;
  });
}

constexpr int kTokenSlots = 8;
/// With few tokens the dequantising is the work, and it takes the warps of two blocks to keep a multiprocessor busy.
constexpr int blocks_together(int tokens) { return tokens <= 16 ? 2 : 1; }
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
  if (warp_number() > kMultipliers / kWarp) return feed_weights(work, weights);
  grid_dependency_sync();
  if (warp_number() == kMultipliers / kWarp) {
    if (threadIdx.x == kMultipliers) feed_tokens(work, tokens);
    return;
  }
  for (int number = blockIdx.x; number < work.items; number += gridDim.x) {
    const Item item = work.item(number);
    float sums[kTokens / 8][4] = {};
    with_format(work.matrices[item.matrix].dtype, [&]<class Format>(Format) {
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

bool covers(const Projection& call, const PlanBuilder& plan) {
  constexpr int64_t kMaxExtent = 1 << 24;
  const Shape x = ops::row_shape(call.x);
  const auto fits = [](const auto& matrix) {
    return is_block(matrix.weight.dtype()) && matrix.weight.size(0) <= kMaxExtent;
  };
  return Gpu::of(plan).is_hopper() && !call.is_precise && x[0] > 1 && x[0] <= kMaxTokens && x[1] > 0 &&
         x[1] <= kMaxExtent && std::ranges::all_of(call.matrices, fits) &&
         (!call.attention || Rotary::covers(*call.attention)) &&
         (call.epilogue != Epilogue::gate || call.matrices[0].weight.dtype() == call.matrices[1].weight.dtype());
}

/// The outputs are f32 matrices with dense rows, one for each weight that has its own.
void plan_products(const Projection& call, const std::vector<Tensor>& outputs, PlanBuilder& plan) {
  const Gpu& gpu = Gpu::of(plan);
  const Tensor residual = ops::input_rows(plan, ops::widened(plan, call.residual));
  Work sizes{};
  Tokens& tokens = sizes.tokens;
  tokens.eps = call.eps;
  tokens.count = call.x.size(0);
  tokens.columns = call.x.size(1);
  tokens.spans = ceil_div(tokens.columns, kSpanValues);
  tokens.per_tile = tokens.count <= 16 ? 16 : tokens.count <= 64 ? 64 : 128;
  sizes.token_tiles = ceil_div(tokens.count, tokens.per_tile);
  sizes.is_gated = call.epilogue == Epilogue::gate;
  sizes.activation = call.activation;
  int tiles = 0;
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const Tensor& weight = call.matrices[i].weight;
    const int own_tiles = i < outputs.size() ? ceil_div(weight.size(0), sizes.is_gated ? kTileRows / 2 : kTileRows) : 0;
    sizes.matrices[i] = {nullptr,
                         weight.byte_strides()[0],
                         int(weight.size(0)),
                         own_tiles,
                         kPanelRows * span_row_bytes(weight.dtype()),
                         weight.dtype()};
    sizes.span_slot_bytes = std::max(sizes.span_slot_bytes, kTilePanels * sizes.matrices[i].unit_bytes);
    tiles += own_tiles * sizes.token_tiles;
  }
  const int token_bytes = kTokenSlots * tokens.per_tile * kTokenBytes;
  sizes.span_slots = std::min(kMaxSlots, (ring_bytes(tokens.per_tile) - token_bytes) / sizes.span_slot_bytes);
  const int blocks = blocks_together(tokens.per_tile) * gpu.multiprocessors();
  sizes.splits = choose_splits(tiles, tokens.spans, tokens.per_tile, blocks);
  sizes.items = tiles * sizes.splits;
  const Tensor arranged =
      plan.temporary({sizes.token_tiles * tokens.per_tile, tokens.spans * kSpanValues}, DType::bf16);
  const Tensor scales = plan.temporary({tokens.count}, DType::f32);
  const Tensor partials = plan.temporary({sizes.splits > 1 ? sizes.items : 0, kTileRows, tokens.per_tile}, DType::f32);
  const auto kernel = tokens.per_tile == 16   ? multiply_tiles<16>
                      : tokens.per_tile == 64 ? multiply_tiles<64>
                                              : multiply_tiles<128>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), ring_bytes(tokens.per_tile) + kSwizzleBytes);
  const int arranging_threads =
      std::clamp<int>(std::bit_ceil(unsigned(tokens.columns / kStep)), kWarp, tokens.count <= 64 ? 512 : 256);
  const Grid grid{std::min(sizes.items, blocks), kThreads,
                  token_bytes + sizes.span_slots * sizes.span_slot_bytes + kSwizzleBytes};
  plan.launch([=](const Run& run) {
    Work work = sizes;
    work.tokens.x = kernels::rows(run, call.x);
    work.tokens.norm_weight = kernels::floats(run, call.norm_weight);
    work.tokens.arranged = run.data(arranged);
    work.tokens.scales = run.data<float>(scales);
    for (size_t i = 0; i < call.matrices.size(); ++i) work.matrices[i].data = run.data(call.matrices[i].weight);
    for (size_t i = 0; i < outputs.size(); ++i) {
      work.matrices[i].bias = kernels::floats(run, call.matrices[i].bias);
      work.matrices[i].y = run.data<float>(outputs[i]);
      work.matrices[i].y_stride = outputs[i].stride(0);
    }
    work.residual = run.data<float>(residual);
    work.residual_stride = residual ? residual.stride(0) : 0;
    work.partials = run.data<float>(partials);
    work.arrived = LaunchTarget::of(run).counters;
    launch(run, arrange_tokens, {work.tokens.count, arranging_threads}, work.tokens);
    launch(run, kernel, grid, work);
  });
}

}  // namespace

bool plan_dequant_matmul(const Projection& given, PlanBuilder& plan) {
  if (!covers(given, plan)) return false;
  const Projection call = with_staged_inputs(given, plan);
  const auto room_for = [&](const Tensor& weight) {
    return plan.temporary({call.x.size(0), weight.size(0)}, DType::f32);
  };
  if (given.attention) {
    const std::vector outputs{room_for(call.matrices[0].weight), room_for(call.matrices[1].weight),
                              room_for(call.matrices[2].weight)};
    plan_products(call, outputs, plan);
    plan_rotary(*given.attention, outputs, plan);
    return true;
  }
  const Tensor y = ops::output_rows(plan, call.matrices[0].y);
  const Tensor sums = y.dtype() == DType::f32 ? y : room_for(call.matrices[0].weight);
  plan_products(call, {sums}, plan);
  if (y.dtype() != DType::f32) ops::copy_into(plan, sums, y);
  return true;
}

}  // namespace frit::cuda
