// Attention for a decoding step, on the tensor cores.
//
// A block owns one token's heads that share a key head, up to eight, and one split of their keys, which are so read
// once. A warp takes 16 keys at a time, through a tile of its own. Scores have a head in each row. The values are
// summed transposed, with a head in each column, which takes half of the registers. The last split to finish combines
// them all, in a fixed order.
#include "cuda/attention/decode.hpp"
#include "cuda/attention/kv_loader.cuh"
#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {
namespace {

constexpr int kWarps = kKeyWarps;
constexpr int kThreads = kWarps * kWarp;
/// A warp stages the query of each.
constexpr int kHeads = kWarps;
/// More keys keep memory busy, so a prefetch waits until they have come.
constexpr int kFewKeys = 2048;

struct Work {
  AttentionView view;
  int groups_per_key_head;
  int groups;
  int splits;
  int* arrived;
  /// [groups, splits, kHeads, the kernel's dim / 4 + 1]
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

template <int kDim>
struct WarpSums {
  /// The padding puts the heads that a warp writes together in different banks.
  float values[kHeads][kDim + 4];
  float2 softmax[kHeads];
};

__device__ void ask_for(const WeightPrefetch& upcoming) {
  const int64_t run = blockIdx.x + int64_t{gridDim.x} * (threadIdx.x / WeightPrefetch::kWeights);
  const PrefetchRuns& weight = upcoming.weights[threadIdx.x % WeightPrefetch::kWeights];
  if (run < WeightPrefetch::kRuns && weight.bytes > 0)
    prefetch(weight.data + size_t{weight.stride} * run, weight.bytes);
}

/// The group's queries in the keys' dtype, and what takes a product with each to a score.
template <int kDim>
struct QueryHeads {
  static constexpr int kLanes = kDim / kVec8;

  /// A warp owns a head, or repeats the last.
  __device__ static Floats source(const AttentionView& a, const HeadGroup& group) {
    const int head = group.first_head + ::min(int(threadIdx.x / kWarp), group.heads - 1);
    return a.q.at(group.sequence, group.token, head) + lane() % kLanes * kVec8;
  }

  template <DType kDType>
  __device__ __forceinline__ void put(Vec8 vector, float scale) {
    float top = 0;
    for (int i = 0; i < kVec8; ++i) top = fmaxf(top, fabsf(vector[i]));
    const float excess = excess_over<kDType>(top, kLanes);
    for (int i = 0; i < kVec8; ++i) vector[i] = __fdividef(vector[i], excess);
    if (lane() < kLanes)
      store_vec8({reinterpret_cast<std::byte*>(&values[threadIdx.x / kWarp][lane() * kVec8]), kDType}, vector);
    if (lane() == 0) scales[threadIdx.x / kWarp] = scale * kLog2E * excess;
  }

  uint16_t values[kHeads][kDim + kVec8];
  float scales[kHeads];
};

template <DType kDType, int kDim>
class WarpAttention {
 public:
  __device__ __forceinline__ explicit WarpAttention(const QueryHeads<kDim>& queries)
      : scale_(queries.scales[lane() / 4]) {
#pragma unroll
    for (int j = 0; j < kDim / 32; ++j)
      load_fragments<false>(q_[j], &queries.values[lane() % 8][32 * j + lane() / 8 * 8]);
  }

  /// The tile has the 16 keys from `first` on.
  __device__ __forceinline__ void meet(const WarpTile<kDim>& tile, int first, KeyRange range) {
    float scores[2][4] = {};
#pragma unroll
    for (int j = 0; j < kDim / 32; ++j) {
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        uint32_t keys[4];
        load_fragments<false>(keys, &tile.keys[8 * n + lane() % 8][32 * j + lane() / 8 * 8]);
        multiply_add<kDType>(scores[n], {q_[j][0], 0, q_[j][1], 0}, keys[0], keys[1]);
        multiply_add<kDType>(scores[n], {q_[j][2], 0, q_[j][3], 0}, keys[2], keys[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = first + i / 2 * 8 + lane() % 4 * 2 + i % 2;
      scores[i / 2][i % 2] = range.contains(key) ? scores[i / 2][i % 2] * scale_ : -kInfinity;
    }
    const float factor = softmax_.soften(scores, 0, 1);
    const float factors[] = {__shfl_sync(kAllLanes, factor, lane() % 4 * 8),
                             __shfl_sync(kAllLanes, factor, lane() % 4 * 8 + 4)};
    const uint32_t weights[] = {narrow_pair(kDType, scores[0][0], scores[0][1]),
                                narrow_pair(kDType, scores[1][0], scores[1][1])};
#pragma unroll
    for (int m = 0; m < kDim / 16; ++m) {
      uint32_t values[4];
      load_fragments<true>(values, &tile.values[lane() / 16 * 8 + lane() % 8][16 * m + lane() / 8 % 2 * 8]);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums_[m][i] *= factors[i % 2];
      multiply_add<kDType>(sums_[m], values, weights[0], weights[1]);
    }
  }

  __device__ __forceinline__ void publish(WarpSums<kDim>& to) const {
    const float total = reduce_lanes(softmax_.total, Add(), 4);
    if (lane() % 4 == 0) to.softmax[lane() / 4] = {softmax_.top, total};
#pragma unroll
    for (int i = 0; i < kDim / 4; ++i) to.values[lane() % 4 * 2 + i % 2][i / 2 * 8 + lane() / 4] = sums_[i / 4][i % 4];
  }

 private:
  uint32_t q_[kDim / 32][4];
  float scale_;
  RunningSoftmax softmax_;
  float sums_[kDim / 16][4] = {};
};

template <int kDim>
struct BlockMemory {
  union {
    WarpTile<kDim> tile;
    WarpSums<kDim> sums;
  } of_warps[kWarps];
  QueryHeads<kDim> queries;
};

/// Gives how many came before. Between two barriers, it orders the whole block's memory with theirs.
__device__ int arrive(int* counter) {
  int before;
  asm volatile("atom.add.acq_rel.gpu.s32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}

__device__ HeadGroup find_group(const Work& work, unsigned number) {
  const AttentionView& a = work.view;
  const unsigned per_token = a.heads / a.group_size * work.groups_per_key_head;
  const unsigned row = number / per_token;
  const int kv_head = number % per_token / work.groups_per_key_head;
  const int before = number % work.groups_per_key_head * kHeads;
  return {int(row / unsigned(a.tokens)), int(row % unsigned(a.tokens)), kv_head, kv_head * a.group_size + before,
          ::min(kHeads, a.group_size - before)};
}

/// Adds up the warps' sums, and in the last split to get here those of all splits. A thread owns four values of a head.
template <int kDim>
__device__ __forceinline__ void finish(const Work& work, const HeadGroup& group, const BlockMemory<kDim>& memory,
                                       int active) {
  const int number = blockIdx.x % work.groups;
  const int split = blockIdx.x / work.groups;
  constexpr int kQuads = kDim / 4;
  const int head = threadIdx.x / kQuads;
  const int quad = threadIdx.x % kQuads;
  const bool is_real = head < group.heads;
  Sums sums;
  sums.add<kWarps>(is_real ? kWarps : 0, [&](int warp) {
    const WarpSums<kDim>& theirs = memory.of_warps[warp].sums;
    return Sums{theirs.softmax[head].x, theirs.softmax[head].y,
                reinterpret_cast<const float4*>(theirs.values[head])[quad]};
  });
  if (active > 1) {
    const auto partial = [&](int part) {
      return work.partials + ((number * work.splits + part) * kHeads + head) * (kQuads + 1);
    };
    if (is_real) partial(split)[quad] = sums.values;
    if (is_real && quad == 0) partial(split)[kQuads] = {sums.top, sums.total};
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && arrive(work.arrived + number) == active - 1)) return;
    if (threadIdx.x == 0) work.arrived[number] = 0;
    sums = {};
    sums.add<16>(is_real ? active : 0, [&](int part) {
      const float2 softmax = __ldcg(reinterpret_cast<const float2*>(partial(part) + kQuads));
      return Sums{softmax.x, softmax.y, __ldcg(partial(part) + quad)};
    });
  }
  if (!is_real) return;
  const float scale = sums.total == 0 ? 0 : __fdividef(1, sums.total);
  const float4 result{sums.values.x * scale, sums.values.y * scale, sums.values.z * scale, sums.values.w * scale};
  const Floats y = work.view.y.at(group.sequence, group.token, group.first_head + head) + 4 * quad;
  if (y.dtype == DType::f32) kernels::store(y.data, result);
  if (y.dtype != DType::f32)
    kernels::store(y.data, uint2{narrow_pair(y.dtype, result.x, result.y), narrow_pair(y.dtype, result.z, result.w)});
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 2) void attend_heads(const __grid_constant__ Work work) {
  extern __shared__ int4 storage[];
  auto& memory = *reinterpret_cast<BlockMemory<kDim>*>(storage);
  auto& own = memory.of_warps[threadIdx.x / kWarp];
  const int split = blockIdx.x / work.groups;
  const HeadGroup group = find_group(work, blockIdx.x % work.groups);
  trigger_next_launch();
  warm_up(work);
  KeyFeed<kDType, kDim> feed(work.view, group, split, work.splits, own.tile);
  const KeyShare& share = feed.share();
  const Floats query_source = QueryHeads<kDim>::source(work.view, group);
  const bool has_few_keys = share.range.last - share.range.first <= kFewKeys;
  if (has_few_keys) ask_for(work.upcoming);
  grid_dependency_sync();
  if (split >= work.splits) return;

  const RawVec8 query(query_source);
  feed.begin();
  if (split >= share.splits) return;
  memory.queries.template put<kDType>(query.as(query_source.dtype), work.view.scale);
  __syncthreads();
  WarpAttention<kDType, kDim> attention(memory.queries);
  feed.for_each_tile([&](int first) { attention.meet(own.tile, first, share.range); });
  if (!has_few_keys) ask_for(work.upcoming);
  attention.publish(own.sums);
  __syncthreads();
  finish(work, group, memory, share.splits);
}

}  // namespace

bool plan_attention_heads(const kernels::AttentionCall& call, PlanBuilder& plan) {
  constexpr int64_t kMaxExtent = 1 << 26;
  const AttentionView& sizes = call.sizes;
  const DType dtype = call.keys.dtype();
  if (dtype == DType::f32 || call.mask || sizes.dim != sizes.value_dim || (sizes.dim != 64 && sizes.dim != 128))
    return false;
  // A warp's keys must lie in one page.
  if (call.page_table && call.keys.size(2) % kWarpKeys != 0) return false;
  const int groups_per_key_head = ceil_div(sizes.group_size, kHeads);
  const int64_t groups = sizes.sequences * sizes.tokens * (sizes.heads / sizes.group_size) * groups_per_key_head;
  if (std::max({groups, call.capacity(), std::abs(call.keys.stride(2)), std::abs(call.values.stride(2))}) > kMaxExtent)
    return false;
  const Gpu& gpu = Gpu::of(plan);
  const int multiprocessors = std::min(gpu.multiprocessors(), LaunchTarget::kCounters);
  const int splits = std::max<int64_t>(1, std::min(multiprocessors / groups, ceil_div(call.capacity(), kBlockKeys)));
  const Tensor partials = plan.temporary({splits > 1 ? groups * splits : 0, kHeads, sizes.dim + 4}, DType::f32);
  const auto kernel = sizes.dim == 64
                          ? (dtype == DType::f16 ? attend_heads<DType::f16, 64> : attend_heads<DType::bf16, 64>)
                          : (dtype == DType::f16 ? attend_heads<DType::f16, 128> : attend_heads<DType::bf16, 128>);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel));
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max<int64_t>(groups * splits, multiprocessors),
                  .threads = kThreads,
                  .shared_bytes = int(sizes.dim == 64 ? sizeof(BlockMemory<64>) : sizeof(BlockMemory<128>)),
                  .is_even = groups <= multiprocessors};
  plan.launch([=](const Run& run) {
    launch(run, kernel, grid,
           {call.bind(run), groups_per_key_head, int(groups), splits, LaunchTarget::of(run).counters,
            run.data<float4>(partials), WeightPrefetch::after(run)});
  });
  return true;
}

}  // namespace frit::cuda
