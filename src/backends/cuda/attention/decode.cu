// Attention for a decoding step, on the tensor cores.
//
// A block owns one token's heads that share a key head, up to eight, and one split of their keys, which are so read
// once. A warp takes 16 keys at a time, or a slice of wide ones, through tiles of its own. The last split to finish
// combines them all, in a fixed order.
#include "core/independent_rows.hpp"
#include "cuda/attention/decode.hpp"
#include "cuda/attention/decode_warp.cuh"
#include "cuda/runtime/prefetch.cuh"

namespace frit::cuda {
namespace {

/// More keys keep memory busy, so a prefetch waits until they have come.
constexpr int kFewKeys = 2048;

struct Work {
  AttentionView view;
  int groups_per_key_head;
  int groups;
  int splits;
  /// A block of wide heads may have too few threads to combine the splits, which then takes a launch of its own.
  bool are_combined_later;
  /// The keys are too many to be still in the second-level cache at the next step.
  bool streams;
  bool values_are_keys;
  int* arrived;
  /// [groups, splits, kGroupHeads, the kernel's dim of values / 4 + 1]
  float4* partials;
  WeightPrefetch upcoming;
};

/// Four values of one head, summed over some keys. `top` is a power of 2.
struct Sums {
  float top = -kInfinity;
  float total = 0;
  float4 values{};

  /// `part(i)` gives the i-th of `count`.
  template <int kAtOnce>
  __device__ __forceinline__ void add(int count, const auto& part) {
#pragma unroll 1
    for (int first = 0; first < count; first += kAtOnce) {
      Sums others[kAtOnce];
      float highest = top;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) others[i] = part(::min(first + i, count - 1));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) highest = fmaxf(highest, others[i].top);
      const float shift = highest == -kInfinity ? 0 : highest;
      const Sums before = *this;
      *this = {highest};
      add(before, power_of_two(before.top - shift));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) add(others[i], first + i < count ? power_of_two(others[i].top - shift) : 0);
    }
  }
  __device__ void add(const Sums& other, float weight) {
    total += weight * other.total;
    values = {values.x + weight * other.values.x, values.y + weight * other.values.y,
              values.z + weight * other.values.z, values.w + weight * other.values.w};
  }
};

template <DType kDType, int kDim>
struct BlockMemory {
  union {
    WarpTiles<kDType, kDim> tiles;
    WarpSums<DecodeTiling<kDim>::kColumns> sums;
  } of_warps[DecodeTiling<kDim>::kWarps];
  QueryHeads<kDim> queries;
};

__device__ HeadGroup find_group(const Work& work, unsigned number) {
  const AttentionView& a = work.view;
  const unsigned per_token = a.kv_heads() * work.groups_per_key_head;
  const unsigned row = number / per_token;
  const int kv_head = number % per_token / work.groups_per_key_head;
  const int before = number % work.groups_per_key_head * kGroupHeads;
  return {int(row / unsigned(a.tokens)), int(row % unsigned(a.tokens)), kv_head, kv_head * a.group_size + before,
          ::min(kGroupHeads, a.group_size - before)};
}

__device__ void write_sums(const AttentionView& a, const HeadGroup& group, int head, int quad, const Sums& sums) {
  if (4 * quad >= a.value_dim) return;
  const float total = sums.total + a.sink_weight(group.first_head + head, sums.top * (1 / kLog2E));
  const float scale = sums.total == 0 ? 0 : __fdividef(1, total);
  const float4 result{sums.values.x * scale, sums.values.y * scale, sums.values.z * scale, sums.values.w * scale};
  const Floats y = a.y.at(group.sequence, group.token, group.first_head + head) + 4 * quad;
  if (y.dtype == DType::f32) kernels::store(y.data, result);
  if (y.dtype != DType::f32)
    kernels::store(y.data, uint2{narrow_pair(y.dtype, result.x, result.y), narrow_pair(y.dtype, result.z, result.w)});
}

/// The sums of one group's splits, in memory. A head's values are followed by its softmax, and how many splits there
/// are.
template <int kDim>
struct Partials {
  static constexpr int kQuads = DecodeTiling<kDim>::kValueDim / 4;
  static constexpr int kAtOnce = 16;

  __device__ float4* of(int split, int head) const {
    return work.partials + ((number * work.splits + split) * kGroupHeads + head) * (kQuads + 1);
  }
  __device__ __forceinline__ void combine(const HeadGroup& group, int head, int quad, int splits) const {
    Sums sums;
    sums.add<kAtOnce>(splits, [&](int split) {
      const float2 softmax = __ldcg(reinterpret_cast<const float2*>(of(split, head) + kQuads));
      return Sums{softmax.x, softmax.y, __ldcg(of(split, head) + quad)};
    });
    write_sums(work.view, group, head, quad, sums);
  }

  const Work& work;
  int number;
};

/// Adds up the warps' sums, and in the last split to get here those of all splits. A thread owns four values at a time.
template <DType kDType, int kDim>
__device__ __forceinline__ void finish(const Work& work, const HeadGroup& group,
                                       const BlockMemory<kDType, kDim>& memory, int active) {
  using Tiling = DecodeTiling<kDim>;
  constexpr int kSliceQuads = Tiling::kColumns / 4;
  const Partials<kDim> partials{work, int(blockIdx.x % work.groups)};
  const bool is_alone = (work.are_combined_later ? work.splits : active) == 1;
  const auto for_each_quad = [&](const auto& visit) {
#pragma unroll 1
    for (int i = threadIdx.x; i < group.heads * partials.kQuads; i += Tiling::kWarps * kWarp)
      visit(i / partials.kQuads, i % partials.kQuads);
  };
  for_each_quad([&](int head, int quad) {
    Sums sums;
    sums.add<Tiling::kTeams>(Tiling::kTeams, [&](int team) {
      const auto& theirs = memory.of_warps[team * Tiling::kSlices + quad / kSliceQuads].sums;
      return Sums{theirs.softmax[head].x, theirs.softmax[head].y,
                  reinterpret_cast<const float4*>(theirs.values[head])[quad % kSliceQuads]};
    });
    if (is_alone) return write_sums(work.view, group, head, quad, sums);
    float4* own = partials.of(blockIdx.x / work.groups, head);
    own[quad] = sums.values;
    if (quad == 0) own[partials.kQuads] = {sums.top, sums.total, __int_as_float(active)};
  });
  if (is_alone || work.are_combined_later) return;
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && arrive(work.arrived + partials.number) == active - 1)) return;
  if (threadIdx.x == 0) work.arrived[partials.number] = 0;
  for_each_quad([&](int head, int quad) { partials.combine(group, head, quad, active); });
}

/// A block owns one head of a group, and a thread four of its values.
template <int kDim>
__global__ void combine_splits(const __grid_constant__ Work work) {
  const Partials<kDim> partials{work, int(blockIdx.x / kGroupHeads)};
  const HeadGroup group = find_group(work, partials.number);
  const int head = blockIdx.x % kGroupHeads;
  wait_for_previous_grid();
  if (partials.number < work.groups && head < group.heads)
    partials.combine(group, head, threadIdx.x, __float_as_int(partials.of(0, head)[partials.kQuads].z));
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kMostDecodeWarps* kWarp, 2) void attend_heads(const __grid_constant__ Work work) {
  auto& memory = *block_memory<BlockMemory<kDType, kDim>>();
  auto& own = memory.of_warps[threadIdx.x / kWarp];
  const int split = blockIdx.x / work.groups;
  const HeadGroup group = find_group(work, blockIdx.x % work.groups);
  trigger_next_launch();
  warm_up(work);
  KeyFeed<kDType, kDim> feed(work.view, group, split, work.splits, work.values_are_keys, own.tiles,
                             cache_policy(work.streams));
  const auto& share = feed.share();
  const bool has_few_keys = share.range.last - share.range.first <= kFewKeys;
  if (has_few_keys) ask_for(work.upcoming);
  grid_dependency_sync();
  if (split >= work.splits) return;

  const auto queries = QueryHeads<kDim>::load(work.view, group);
  feed.begin();
  if (split >= share.splits) return;
  memory.queries.template put<kMultiplied<kDType>>(work.view, queries);
  __syncthreads();
  WarpAttention<kDType, kDim> attention(memory.queries);
  feed.for_each_tile(
      [&](const auto& tile, int first) { return attention.meet_keys(tile, first, share.range, work.view.softcap); },
      [&](const auto& tile, const auto& weights) { attention.meet_values(tile, weights); });
  if (!has_few_keys) ask_for(work.upcoming);
  if (share.misses_last_turn()) attention.sit_out_turn();
  attention.publish(own.sums);
  __syncthreads();
  finish(work, group, memory, share.splits);
}

/// For `groups` blocks in each split.
int most_splits(const kernels::AttentionCall& call, int groups, int multiprocessors, int dim) {
  constexpr int64_t kManyKeys = 16384;
  const int64_t rows = call.sizes.rows();
  if (groups > LaunchTarget::kCounters) return 1;
  if (rows <= kIndependentRows) {
    // The widest heads have too few keys on their way in one block. A few tokens split their keys as one would, so that
    // their sums do not depend on each other.
    const int blocks = multiprocessors * (dim == kWidestHead && call.capacity() > kManyKeys ? 2 : 1);
    return std::max<int64_t>(1, blocks / (call.page_table ? groups / rows : groups));
  }
  // Wide heads have few groups, whose last round of blocks would leave memory idle.
  const int round = 2 * multiprocessors;
  const bool fills_rounds = 10 * groups >= 9 * round_up(groups, round);
  return std::max(1, (dim <= 128 || fills_rounds ? multiprocessors : 3 * round) / groups);
}

template <int kDim>
void plan_with_dim(const kernels::AttentionCall& call, PlanBuilder& plan, int groups_per_key_head, int groups) {
  using Tiling = DecodeTiling<kDim>;
  const Gpu& gpu = Gpu::of(plan);
  const int multiprocessors = std::min(gpu.multiprocessors(), LaunchTarget::kCounters);
  const int64_t rows = call.sizes.rows();
  const int splits = std::clamp<int64_t>(ceil_div(call.capacity(), Tiling::kBlockKeys), 1,
                                         most_splits(call, groups, multiprocessors, kDim));
  constexpr int kMostRounds = 2;
  const int64_t rounds =
      ceil_div(std::min(kGroupHeads, call.sizes.group_size) * Partials<kDim>::kQuads, Tiling::kWarps * kWarp) *
      ceil_div(splits, Partials<kDim>::kAtOnce);
  const bool are_combined_later = kDim > 128 && splits > 1 && rounds > kMostRounds;
  const Tensor partials =
      plan.temporary({splits > 1 ? groups * splits : 0, kGroupHeads, Tiling::kValueDim + 4}, DType::f32);
  const DType dtype = call.keys.dtype();
  const auto kernel = dtype == DType::f16    ? attend_heads<DType::f16, kDim>
                      : dtype == DType::bf16 ? attend_heads<DType::bf16, kDim>
                                             : attend_heads<DType::f8_e4m3, kDim>;
  const int shared_bytes =
      is_float8(dtype) ? sizeof(BlockMemory<DType::f8_e4m3, kDim>) : sizeof(BlockMemory<DType::f16, kDim>);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), shared_bytes);
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max(groups * splits, multiprocessors),
                  .threads = Tiling::kWarps * kWarp,
                  .shared_bytes = shared_bytes,
                  .is_even = rows == 1 && groups * splits <= multiprocessors,
                  .is_mixer = true};
  constexpr int64_t kMostKeptValues = 1 << 19;
  const bool streams = call.capacity() * call.sizes.sequences * call.sizes.kv_heads() * kDim > kMostKeptValues;
  plan.launch([=](const Run& run) {
    const bool values_are_keys = run.data(call.keys) == run.data(call.values) &&
                                 call.sizes.value_dim <= call.sizes.dim &&
                                 std::ranges::equal(call.keys.byte_strides(), call.values.byte_strides());
    const Work work{call.bind(run),
                    groups_per_key_head,
                    groups,
                    splits,
                    are_combined_later,
                    streams,
                    values_are_keys,
                    LaunchTarget::of(run).counters,
                    run.data<float4>(partials),
                    WeightPrefetch::after(run, WeightPrefetch::kBesideMixer)};
    launch(run, kernel, grid, work);
    if constexpr (kDim > 128) {
      const Grid heads{.blocks = groups * kGroupHeads, .threads = Partials<kDim>::kQuads, .may_be_padded = true};
      if (are_combined_later) launch(run, combine_splits<kDim>, heads, work);
    }
  });
}

}  // namespace

bool plan_attention_heads(const kernels::AttentionCall& call, PlanBuilder& plan) {
  constexpr int64_t kMaxExtent = 1 << 26;
  const AttentionView& sizes = call.sizes;
  if (call.keys.dtype() == DType::f32 || call.mask || sizes.is_flat || !has_whole_pieces(call)) return false;
  if (sizes.dim > kWidestHead || sizes.value_dim > DecodeTiling<kWidestHead>::kValueDim) return false;
  // A warp's keys must lie in one page.
  if (call.page_table && call.keys.size(2) % kWarpKeys != 0) return false;
  const int groups_per_key_head = ceil_div(sizes.group_size, kGroupHeads);
  const int64_t groups = sizes.rows() * sizes.kv_heads() * groups_per_key_head;
  if (std::max({groups, call.capacity(), std::abs(call.keys.stride(2)), std::abs(call.values.stride(2))}) > kMaxExtent)
    return false;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const auto planner = widest <= 64    ? plan_with_dim<64>
                       : widest <= 128 ? plan_with_dim<128>
                       : widest <= 256 ? plan_with_dim<256>
                                       : plan_with_dim<kWidestHead>;
  planner(call, plan, groups_per_key_head, groups);
  return true;
}

}  // namespace frit::cuda
