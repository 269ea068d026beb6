// Up to 16 rows at a time by any weights but f32, on the tensor cores of Ampere and later, at the speed of memory.
//
// An item is two panels of eight weight rows by one tile of tokens, and a block owns a run of items. The warps share an
// item's depth: each owns one span, and holds that span of the tokens in registers, normalised and rounded to 16 bits.
// If there are more spans than warps they take several rounds, and if there are fewer, several items at a step. Weights
// come through a ring in shared memory that each warp has for itself. The warps' sums meet in a fixed order, so a row's
// result does not depend on the rows beside it.
#include "cuda/linear/activation.cuh"
#include "cuda/linear/dequantise.cuh"
#include "cuda/linear/few_rows.hpp"
#include "cuda/runtime/fragments.cuh"

namespace frit::cuda {
namespace {

constexpr int kMaxWarps = 16;
constexpr int kItemRows = 2 * kPanelRows;
constexpr int kItemSums = kItemRows * kFewRows;
constexpr int kMaxItems = 128;
/// This many items go through all their rounds together, and so share the loading of their tokens.
constexpr int kChunkItems = 12;
constexpr int kMaxSlots = 8;
constexpr int kSpanSteps = kSpanValues / kStepValues;
/// As a template argument, it stands for any block format.
constexpr DType kQuantised = DType::q8_0;

struct Work {
  Products products;
  /// For each tile of tokens: those of each matrix, and of all.
  int items_of[3];
  int items_each;
  /// Of a warp's ring. A slot holds one span of one panel.
  int slots;
  int slot_bytes;
};

struct alignas(16) Item {
  /// The expert's first row in the weights. It is negative for the rows that have no expert.
  int expert_row;
  int first_output;
  int first_token;
  uint8_t tokens;
  uint8_t matrix;
  uint8_t chunk_end;
};

/// The sums of the warps' last step follow this in shared memory, and then their rings.
struct BlockState {
  Item items[kMaxItems];
  float squares[kMaxWarps][kFewRows];
  float totals[kChunkItems][kItemSums];
};

__device__ int warp_count() { return blockDim.x / kWarp; }

/// The `index`-th of a block's `count` items, which is `number` among all.
__device__ Item find_item(const Work& work, int64_t number, int index, int count) {
  const Products& p = work.products;
  const int token_tile = quotient(number, work.items_each);
  const RowTile tile = p.token_tile(token_tile, kFewRows);
  int place = number - int64_t{token_tile} * work.items_each;
  const int start = ::max(0, index - place);
  const int end = ::min(count, index - place + work.items_each);
  int matrix = 0;
  for (; place >= work.items_of[matrix]; ++matrix) place -= work.items_of[matrix];
  return {tile.expert * p.matrices[matrix].rows,
          place * (p.is_gated ? kPanelRows : kItemRows),
          tile.first,
          uint8_t(tile.rows),
          uint8_t(matrix),
          uint8_t(::min(end, index - (index - start) % kChunkItems + kChunkItems))};
}

/// Walks a block's steps: chunk by chunk, in each round by round, and in each a few items at a time.
class Cursor {
 public:
  __device__ Cursor(const BlockState& state, int count, int spans) : items_(state.items), count_(count), spans_(spans) {
    start_chunk(0);
  }

  __device__ bool is_done() const { return chunk >= count_; }
  __device__ bool ends_round() const { return step + together >= chunk_end; }
  __device__ bool ends_chunk() const { return ends_round() && first_span + ways == spans_; }
  /// Whether this warp has any work in this step, and which.
  __device__ bool has_own() const { return lead < together && step + lead < chunk_end; }
  __device__ const Item& own_item() const { return items_[step + lead]; }
  __device__ int own_span() const { return first_span + warp_number() - lead * ways; }

  __device__ __forceinline__ void advance() {
    if (!ends_round()) {
      step += together;
    } else if (!ends_chunk()) {
      start_round(first_span + ways);
    } else {
      start_chunk(chunk_end);
    }
  }

  int chunk;
  int chunk_end;
  int first_span;
  /// How many warps share an item, and how many items a step has.
  int ways;
  int together;
  /// The step's first item, and how far beyond that this warp's is.
  int step;
  int lead;

 private:
  __device__ __forceinline__ void start_chunk(int first) {
    chunk = first;
    chunk_end = is_done() ? first : items_[first].chunk_end;
    start_round(0);
  }
  __device__ __forceinline__ void start_round(int span) {
    first_span = span;
    step = chunk;
    ways = ::min(warp_count(), spans_ - span);
    const float reciprocal = __fdividef(1.001F, ways);
    together = warp_count() * reciprocal;
    lead = warp_number() * reciprocal;
  }

  const Item* items_;
  int count_;
  int spans_;
};

/// A warp's ring. Every step takes two slots, even one that has no work for the warp.
template <DType kDType>
class WeightFeed {
 public:
  __device__ __forceinline__ WeightFeed(const Work& work, const Cursor& start, std::byte* rings)
      : work_(work), ring_(rings + warp_number() * work.slots * work.slot_bytes), ahead_(start) {
#pragma unroll 1
    for (int slot = 0; slot < work.slots; ++slot) fill(slot);
  }

  /// Waits for this step's two panels.
  __device__ __forceinline__ void await() const {
    await_copy_groups<kMaxSlots - 2>(work_.slots - 2);
    __syncwarp();
  }
  __device__ std::byte* panel(int side) const { return ring_ + slot_after(side) * work_.slot_bytes; }

  __device__ __forceinline__ void refill() {
    __syncwarp();
#pragma unroll 1
    for (int side = 0; side < 2; ++side) fill(slot_after(side));
    oldest_ = slot_after(2);
  }

 private:
  __device__ int slot_after(int count) const {
    return oldest_ + count - (oldest_ + count >= work_.slots ? work_.slots : 0);
  }

  __device__ __forceinline__ void fill(int slot) {
    if (ahead_.has_own()) {
      const Products& p = work_.products;
      const Item item = ahead_.own_item();
      const WeightMatrix& matrix = p.matrices[p.is_gated ? side_ : item.matrix];
      const int row = item.first_output + (p.is_gated ? 0 : side_ * kPanelRows);
      if (item.expert_row >= 0 && row < matrix.rows) {
        copy_panel(ring_ + slot * work_.slot_bytes, matrix.data + (item.expert_row + row) * matrix.row_bytes, matrix,
                   matrix.rows - row);
      }
    }
    commit_copies();
    side_ ^= 1;
    if (side_ == 0 && !ahead_.is_done()) ahead_.advance();
  }

  /// The copies have no cache hint: with one, CUDA 13.0 assembles them with a descriptor that it never sets.
  __device__ __forceinline__ void copy_panel(std::byte* to, const std::byte* panel, const WeightMatrix& matrix,
                                             int rows) const {
    constexpr int kWarpBytes = 16 * kWarp;
    const int span = ahead_.own_span();
    if constexpr (kDType == kQuantised) {
      constexpr int kMostBytes = Span<Q8_0>::kBytes;
      const std::byte* from = panel + span * matrix.unit_bytes + 16 * lane();
#pragma unroll
      for (int at = 0; at < kMostBytes; at += kWarpBytes) {
        if (at + 16 * lane() < matrix.unit_bytes) copy_async(to + 16 * lane() + at, from + at, true);
      }
    } else {
      // Odd rows swap the halves of each 128 bytes, so that neighbouring rows are read from different banks.
      const int column = span * kSpanValues + lane() * kVec8;
      const bool is_inside = column < work_.products.columns;
#pragma unroll
      for (int row = 0; row < kPanelRows; ++row) {
        const bool is_real = is_inside && row < rows;
        copy_async(to + row * kWarpBytes + 16 * (lane() ^ row % 2 * 4),
                   is_real ? panel + row * matrix.row_bytes + 2 * column : panel, is_real);
      }
    }
  }

  const Work& work_;
  std::byte* ring_;
  Cursor ahead_;
  int oldest_ = 0;
  int side_ = 0;
};

/// One span of eight tokens, as the right operands of its steps. Four lanes share a token.
template <DType kDType>
struct TokenSpan {
  static constexpr DType kOperand = kDType == kQuantised ? DType::f16 : kDType;

  /// `row` is null if there is no such token. It gives the sum of the span's squares, if there is a norm.
  __device__ __forceinline__ float load(const Products& p, const float* row, int span) {
    // Quants come four to a lane, and dense weights eight.
    const int first = span * kSpanValues + lane() % 4 * (kDType == kQuantised ? 4 : 8);
    const auto offset_of = [](int step) {
      return kDType == kQuantised ? step * kStepValues : step / 2 * 32 + step % 2 * 4;
    };
    const int limit = row != nullptr ? p.columns - first : 0;
    float4 values[kSpanSteps] = {};
#pragma unroll
    for (int step = 0; step < kSpanSteps; ++step) {
      if (offset_of(step) < limit)
        values[step] = __ldcg(reinterpret_cast<const float4*>(row + first + offset_of(step)));
    }
    float squares = 0;
    if (p.norm_weight) {
      const float* weights = reinterpret_cast<const float*>(p.norm_weight.data) + first;
#pragma unroll
      for (int step = 0; step < kSpanSteps; ++step) {
        const float4 w =
            offset_of(step) < limit ? *reinterpret_cast<const float4*>(weights + offset_of(step)) : float4{};
        float4& v = values[step];
        squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
        v = {v.x * w.x, v.y * w.y, v.z * w.z, v.w * w.w};
      }
      squares = reduce_lanes(squares, Add(), 4);
    }
    narrow(values);
    return squares;
  }

  __device__ __forceinline__ void narrow(const float4 (&values)[kSpanSteps]) {
    float factor = 1;
    scales = {1, 1};
    if constexpr (kOperand == DType::f16) {
      float2 tops{};
#pragma unroll
      for (const float4& v : values)
        tops = {fmaxf(tops.x, fmaxf(fabsf(v.x), fabsf(v.y))), fmaxf(tops.y, fmaxf(fabsf(v.z), fabsf(v.w)))};
      const HalfScale scale(reduce_lanes(fmaxf(tops.x, tops.y), Larger(), 4));
      factor = scale.forth;
      scales = {__shfl_sync(kAllLanes, scale.back, lane() % 4 * 8),
                __shfl_sync(kAllLanes, scale.back, lane() % 4 * 8 + 4)};
    }
#pragma unroll
    for (int step = 0; step < kSpanSteps; ++step) {
      const float4& v = values[step];
      pairs[step][0] = narrow_pair(kOperand, v.x * factor, (kDType == kQuantised ? v.z : v.y) * factor);
      pairs[step][1] = narrow_pair(kOperand, (kDType == kQuantised ? v.y : v.z) * factor, v.w * factor);
    }
  }

  uint32_t pairs[kSpanSteps][2];
  /// Of the two tokens whose sums this lane gets.
  float2 scales;
};

template <DType kDType, int kGroups>
__device__ __forceinline__ void multiply_span(DType dtype, std::byte* upper, std::byte* lower,
                                              const TokenSpan<kDType> (&x)[kGroups], float (&sums)[kGroups][4]) {
  const auto multiply = [&](int step, const uint32_t(&weights)[4]) {
#pragma unroll
    for (int g = 0; g < kGroups; ++g)
      multiply_add<TokenSpan<kDType>::kOperand>(sums[g], weights, x[g].pairs[step][0], x[g].pairs[step][1]);
  };
  if constexpr (kDType == kQuantised) {
    with_format(dtype, [&]<class Format>(Format) {
      SpanDequantiser<Format> first(upper);
      SpanDequantiser<Format> second(lower);
#pragma unroll
      for (int step = 0; step < kSpanSteps; ++step) {
        uint32_t weights[4];
        first.dequantise(step, weights[0], weights[2]);
        second.dequantise(step, weights[1], weights[3]);
        multiply(step, weights);
      }
    });
  } else {
    const int row = lane() / 4;
#pragma unroll
    for (int step = 0; step < kSpanSteps; step += 2) {
      const int piece = row * kWarp + ((2 * step + lane() % 4) ^ row % 2 * 4);
      const uint4 first = reinterpret_cast<const uint4*>(upper)[piece];
      const uint4 second = reinterpret_cast<const uint4*>(lower)[piece];
      multiply(step, {first.x, second.x, first.y, second.y});
      multiply(step + 1, {first.z, second.z, first.w, second.w});
    }
  }
}

/// Adds the warps' sums of this step to those of the items' earlier rounds.
template <int kGroups>
__device__ __forceinline__ void add_up(const Cursor& at, const float* of_warps, BlockState& state) {
  constexpr int kSums = kGroups * 4 * kWarp;
  for (int i = threadIdx.x; i < ::min(at.together, at.chunk_end - at.step) * kSums; i += blockDim.x) {
    float& total = state.totals[at.step - at.chunk + i / kSums][i % kSums];
    const float* parts = of_warps + i / kSums * at.ways * kItemSums + i % kSums;
    float sum = at.first_span == 0 ? 0 : total;
#pragma unroll 4
    for (int way = 0; way < at.ways; ++way) sum += parts[way * kItemSums];
    total = sum;
  }
}

/// The epilogue of a chunk. A thread owns one output of one token.
template <DType kDType>
__device__ __noinline__ void write_chunk(const Products& p, const BlockState& state, int chunk, int items) {
  const int shift = p.is_gated ? 3 : 4;
  for (int i = threadIdx.x; i < items * state.items[chunk].tokens << shift; i += blockDim.x) {
    const int row = i & (1 << shift) - 1;
    const int token = (i >> shift) / items;
    const int index = (i >> shift) - token * items;
    const Item item = state.items[chunk + index];
    const WeightMatrix& matrix = p.matrices[item.matrix];
    const int output = item.first_output + row;
    if (output >= matrix.rows) continue;
    float result = p.residual ? p.residual[item.first_token + token][output] : 0;
    float squares = 0;
    for (int warp = 0; p.norm_weight && warp < ::min(warp_count(), p.spans); ++warp)
      squares += state.squares[warp][token];
    const float scale = p.norm_weight ? rsqrtf(__fdividef(squares, p.columns) + p.eps) : 1;
    const auto product = [&](int side, int of_matrix) {
      float sum = state.totals[index][(token / 8 * kWarp + row % 8 * 4 + token % 8 / 2) * 4 + side * 2 + token % 2];
      if (kDType == kQuantised && !isfinite(sum))
        sum = exact_product(p, of_matrix, item.expert_row + output, item.first_token + token);
      return sum * scale + (matrix.bias ? matrix.bias[item.expert_row + output] : 0);
    };
    if (item.expert_row >= 0)
      result += p.is_gated ? activate(p.activation, product(0, 0), product(1, 1)) : product(row / 8, item.matrix);
    matrix.y[item.first_token + token].set(output, result);
  }
}

/// `kGroups` is how many times eight tokens a tile may have.
template <DType kDType, int kGroups>
__global__ __launch_bounds__(kMaxWarps* kWarp, 1) void multiply_few_rows(const __grid_constant__ Work work) {
  extern __shared__ int4 storage[];
  const Products& p = work.products;
  auto& state = *reinterpret_cast<BlockState*>(storage);
  auto* of_warps = reinterpret_cast<float*>(&state + 1);
  trigger_next_launch();
  warm_up(work);
  if (p.tiles != nullptr || kDType != kQuantised) grid_dependency_sync();
  const int64_t all_items = int64_t{p.token_tiles(kFewRows)} * work.items_each;
  const int64_t first = quotient(all_items * blockIdx.x, gridDim.x);
  const int count = quotient(all_items * (blockIdx.x + 1), gridDim.x) - first;
  if (threadIdx.x < count) state.items[threadIdx.x] = find_item(work, first + threadIdx.x, threadIdx.x, count);
  __syncthreads();
  Cursor at(state, count, p.spans);
  WeightFeed<kDType> feed(work, at, reinterpret_cast<std::byte*>(of_warps + warp_count() * kItemSums));
  grid_dependency_sync();

  TokenSpan<kDType> x[kGroups];
  for (int held_token = -1; !at.is_done(); at.advance()) {
    const Item& head = state.items[at.chunk];
    if (at.step == at.chunk && at.lead < at.together && (p.spans > warp_count() || head.first_token != held_token)) {
      held_token = head.first_token;
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        const int token = 8 * g + lane() / 4;
        const bool is_real = token < head.tokens && head.expert_row >= 0;
        const float squares =
            x[g].load(p, is_real ? reinterpret_cast<float*>(p.input(held_token + token).data) : nullptr, at.own_span());
        float& total = state.squares[warp_number()][token];
        if (lane() % 4 == 0 && at.lead == 0) total = squares + (at.first_span == 0 ? 0 : total);
      }
    }
    float sums[kGroups][4] = {};
    feed.await();
    if (at.has_own()) multiply_span(p.matrices[at.own_item().matrix].dtype, feed.panel(0), feed.panel(1), x, sums);
    feed.refill();
    __syncthreads();
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const float2 scales = x[g].scales;
      reinterpret_cast<float4*>(of_warps + warp_number() * kItemSums)[g * kWarp + lane()] = {
          sums[g][0] * scales.x, sums[g][1] * scales.y, sums[g][2] * scales.x, sums[g][3] * scales.y};
    }
    __syncthreads();
    add_up<kGroups>(at, of_warps, state);
    if (at.ends_chunk()) {
      __syncthreads();
      write_chunk<kDType>(p, state, at.chunk, at.chunk_end - at.chunk);
      __syncthreads();
    }
  }
}

template <DType kDType>
auto kernel_for(int64_t tokens) {
  return tokens <= kFewRows / 2 ? multiply_few_rows<kDType, 1> : multiply_few_rows<kDType, 2>;
}

}  // namespace

void plan_few_rows(const Projection& given, PlanBuilder& plan) {
  const Gpu& gpu = Gpu::of(plan);
  Projection call = given;
  for (Tensor* x : {&call.x, &call.norm_weight}) *x = ops::widened(plan, *x);
  const RowTiles tiles = call.counts ? plan_row_tiles(plan, call.counts, call.tokens(), kFewRows) : RowTiles{};
  Work sizes{};
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    if (y) sizes.items_of[i] = ceil_div(y.size(1), call.epilogue == Epilogue::gate ? kPanelRows : kItemRows);
    sizes.items_each += sizes.items_of[i];
    sizes.slot_bytes = std::max(sizes.slot_bytes, kPanelRows * span_row_bytes(weight.dtype()));
  }
  const auto ring_bytes = [&](int warps) {
    return int((gpu.shared_bytes() - sizeof(BlockState)) / warps - kItemSums * sizeof(float));
  };
  const int warps = ring_bytes(kMaxWarps) >= 3 * sizes.slot_bytes ? kMaxWarps : kMaxWarps / 2;
  sizes.slots = std::min(kMaxSlots, ring_bytes(warps) / sizes.slot_bytes);

  const DType dtype = call.matrices[0].weight.dtype();
  const auto kernel = is_block(dtype)       ? kernel_for<kQuantised>(call.tokens())
                      : dtype == DType::f16 ? kernel_for<DType::f16>(call.tokens())
                                            : kernel_for<DType::bf16>(call.tokens());
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), gpu.shared_bytes());
  const int64_t most_items = (call.counts ? tiles.tiles.size(0) : ceil_div(call.tokens(), kFewRows)) * sizes.items_each;
  const Grid grid{round_up(ceil_div(most_items, kMaxItems), gpu.multiprocessors()), warps * kWarp,
                  int(sizeof(BlockState) + warps * (kItemSums * sizeof(float) + sizes.slots * sizes.slot_bytes))};
  plan.launch([=](const Run& run) {
    Work work = sizes;
    work.products = Products::bind(run, call, tiles);
    launch(run, kernel, grid, work);
  });
}

}  // namespace frit::cuda
