// Attention for a decoding step, on the tensor cores.
//
// A block owns one token's heads that share a key head, up to eight, and one split of their keys, which are so read
// once. A warp takes 16 keys at a time, straight from memory into its fragments: a sum does not mind the order of its
// terms, so each lane can load whole octets. Scores have a head in each row. The values are summed transposed, with a
// head in each column, which takes half of the registers. The last split to finish combines them all, in a fixed order.
#include "cuda/attention_heads.hpp"
#include "cuda/query_rows.cuh"

namespace frit::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
constexpr int kHeads = 8;
constexpr int kWarpKeys = 16;
constexpr int kBlockKeys = kWarps * kWarpKeys;
/// Fewer keys are not worth splitting.
constexpr int kUnsplitKeys = 3 * kBlockKeys;

struct Work {
  AttentionView view;
  int groups_per_key_head;
  int groups;
  int splits;
  int* arrived;
  /// [groups, splits, kHeads, the kernel's dim / 4 + 1]
  float4* partials;
};

struct HeadGroup {
  int sequence;
  int token;
  int kv_head;
  int first_head;
  int heads;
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

/// Where a warp's 16 keys are, which may be beyond those that the table is valid for.
class KeyPlace {
 public:
  __device__ KeyPlace(const shared::Paging& paging, int sequence, int first) : page_(sequence), index_(first) {
    if (!paging.paged) return;
    const int entry = unsigned(first) / unsigned(paging.page_size);
    index_ -= entry * int(paging.page_size);
    page_ = entry < paging.table_width ? PendingIndex(paging.table, sequence * paging.table_width + entry)
                                       : PendingIndex(-1);
  }
  __device__ shared::Slot get() const { return {page_.get(), index_}; }

 private:
  PendingIndex page_;
  int index_;
};

/// A lane's part of one head's query.
template <int kDim>
struct RawQuery {
  __device__ __forceinline__ RawQuery(const AttentionView& a, const HeadGroup& group) {
    const Floats q = a.q.at(group.sequence, group.token, group.first_head + ::min(lane() / 4, group.heads - 1));
#pragma unroll
    for (int j = 0; j < kDim / 32; ++j) octets[j] = RawOctet(q + (32 * j + lane() % 4 * kOctet));
  }

  RawOctet octets[kDim / 32];
};

/// One lane asks the second-level cache for the keys, and its neighbour for the values, if they lie together.
template <int kDim>
__device__ void ask_for(const AttentionView& a, const HeadGroup& group, int first, int64_t last) {
  const shared::Cache& cache = lane() % 2 == 0 ? a.keys : a.values;
  if (first >= last || first + kWarpKeys > a.paging.capacity() || cache.slot_stride != kDim) return;
  const shared::Slot slot = KeyPlace(a.paging, group.sequence, first).get();
  if (slot.page >= 0 && slot.page < a.paging.pages) prefetch(cache.at(slot, group.kv_head).data, 2 * kWarpKeys * kDim);
}

template <DType kDType, int kDim>
class WarpAttention {
 public:
  __device__ __forceinline__ WarpAttention(const AttentionView& a, const HeadGroup& group, const RawQuery<kDim>& raw)
      : a_(a), group_(group) {
    Octet octets[kDim / 32];
    float top = 0;
#pragma unroll
    for (int j = 0; j < kDim / 32; ++j) {
      octets[j] = raw.octets[j].as(a.q.first.dtype);
      for (int i = 0; i < kOctet; ++i) top = fmaxf(top, fabsf(octets[j][i]));
    }
    const float excess = excess_over<kDType>(top);
    const float shrink = __frcp_rn(excess);
    scale_ = a.scale * kLog2E * excess;
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i)
      q_[i] = narrow_pair(kDType, octets[i / 4][i % 4 * 2] * shrink, octets[i / 4][i % 4 * 2 + 1] * shrink);
  }

  /// The 16 keys from `first` on. One outside the range is never loaded, so it does not matter what it holds.
  __device__ __forceinline__ void meet(int first, shared::Slot slot, KeyRange range) {
    if (!a_.paging.faults.check(slot.page, a_.paging.pages, Fault::cache_page)) slot.page = 0;
    const uint4* keys = octets_at(a_.keys, slot) + lane() % 4;
    const uint4* values = octets_at(a_.values, slot) + lane() / 4;
    uint4 key_octets[2][kDim / 32] = {};
    uint4 value_octets[4][kDim / 64] = {};
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const int key = 8 * n + lane() / 4;
#pragma unroll
      for (int j = 0; j < kDim / 32; ++j) {
        if (range.contains(first + key)) key_octets[n][j] = keys[key * int(a_.keys.slot_stride / kOctet) + 4 * j];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < kDim / 64; ++j) {
        if (range.contains(first + own_key(i)))
          value_octets[i][j] = values[own_key(i) * int(a_.values.slot_stride / kOctet) + 8 * j];
      }
    }
    float scores[2][4] = {};
#pragma unroll
    for (int j = 0; j < kDim / 32; ++j) {
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        const uint4 key = key_octets[n][j];
        multiply_add<kDType>(scores[n], {q_[4 * j], 0, q_[4 * j + 1], 0}, key.x, key.y);
        multiply_add<kDType>(scores[n], {q_[4 * j + 2], 0, q_[4 * j + 3], 0}, key.z, key.w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      scores[i / 2][i % 2] = range.contains(first + own_key(i)) ? scores[i / 2][i % 2] * scale_ : -kInfinity;
    const float factor = softmax_.soften(scores, 0, 1);
    const float factors[] = {__shfl_sync(kAllLanes, factor, lane() % 4 * 8),
                             __shfl_sync(kAllLanes, factor, lane() % 4 * 8 + 4)};
    const uint32_t weights[] = {narrow_pair(kDType, scores[0][0], scores[0][1]),
                                narrow_pair(kDType, scores[1][0], scores[1][1])};
#pragma unroll
    for (int m = 0; m < kDim / 16; ++m) {
      const auto word = [&](int i) {
        const uint4 octet = value_octets[i][m / 4];
        return m % 4 == 0 ? octet.x : m % 4 == 1 ? octet.y : m % 4 == 2 ? octet.z : octet.w;
      };
      constexpr uint32_t kLow = 0x5410, kHigh = 0x7632;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums_[m][i] *= factors[i % 2];
      multiply_add<kDType>(sums_[m],
                           {__byte_perm(word(0), word(1), kLow), __byte_perm(word(0), word(1), kHigh),
                            __byte_perm(word(2), word(3), kLow), __byte_perm(word(2), word(3), kHigh)},
                           weights[0], weights[1]);
    }
  }

  __device__ __forceinline__ void publish(WarpSums<kDim>& to) const {
    const float total = reduce_lanes(softmax_.total, Add(), 4);
    if (lane() % 4 == 0) to.softmax[lane() / 4] = {softmax_.top, total};
#pragma unroll
    for (int m = 0; m < kDim / 16; m += 2) {
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        float* place = &to.values[lane() % 4 * 2 + h][m / 4 * 64 + lane() / 4 * kOctet + m % 4 * 2];
        *reinterpret_cast<float4*>(place) = {sums_[m][h], sums_[m][2 + h], sums_[m + 1][h], sums_[m + 1][2 + h]};
      }
    }
  }

 private:
  /// The keys whose scores this lane has.
  __device__ static int own_key(int i) { return i / 2 * 8 + lane() % 4 * 2 + i % 2; }
  __device__ const uint4* octets_at(shared::Cache cache, shared::Slot slot) const {
    cache.first.dtype = kDType;
    return reinterpret_cast<const uint4*>(cache.at(slot, group_.kv_head).data);
  }

  const AttentionView& a_;
  HeadGroup group_;
  uint32_t q_[kDim / 8];
  float scale_;
  RunningSoftmax softmax_;
  float sums_[kDim / 16][4] = {};
};

/// Gives how many came before. Between two barriers, it orders the whole block's memory with theirs.
__device__ int arrive(int* counter) {
  int before;
  asm volatile("atom.add.acq_rel.gpu.s32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}

__device__ HeadGroup find_group(const Work& work, unsigned number) {
  const AttentionView& a = work.view;
  const unsigned per_token = a.heads / a.share * work.groups_per_key_head;
  const unsigned row = number / per_token;
  const int kv_head = number % per_token / work.groups_per_key_head;
  const int before = number % work.groups_per_key_head * kHeads;
  return {int(row / unsigned(a.tokens)), int(row % unsigned(a.tokens)), kv_head, kv_head * a.share + before,
          ::min(kHeads, a.share - before)};
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 2) void attend_heads(const __grid_constant__ Work work) {
  __shared__ alignas(16) WarpSums<kDim> of_warps[kWarps];
  const AttentionView& a = work.view;
  const int number = blockIdx.x % work.groups;
  const int split = blockIdx.x / work.groups;
  const HeadGroup group = find_group(work, number);
  release_next();
  warm_up(work);
  // Without a window a warp's first keys are known already, so no load has to wait for the position.
  int first = split * kBlockKeys + threadIdx.x / kWarp * kWarpKeys;
  if (split < work.splits && a.paging.paged && a.window == 0 && lane() < 2) {
    ask_for<kDim>(a, group, first, PendingIndex(a.positions, group.sequence * a.tokens + group.token).get());
  }
  await_previous();
  if (split >= work.splits) return;
  const RawQuery<kDim> query(a, group);
  KeyPlace place(a.paging, group.sequence, first);
  const KeyRange range = a.range(group.sequence, group.token);
  const int start = range.first / kWarpKeys * kWarpKeys;
  const int turns = (range.last - start + kBlockKeys - 1) / kBlockKeys;
  const int active = range.last - start <= kUnsplitKeys ? 1 : ::min(work.splits, turns);
  if (split >= active) return;
  if (start > 0) place = KeyPlace(a.paging, group.sequence, first += start);
  WarpAttention<kDType, kDim> attention(a, group, query);
  const int stride = active * kBlockKeys;
  shared::Slot slot = place.get();
#pragma unroll 1
  for (; first < range.last; first += stride) {
    if (lane() < 2) ask_for<kDim>(a, group, first + stride, range.last);
    attention.meet(first, slot, range);
    slot = KeyPlace(a.paging, group.sequence, first + stride).get();
  }
  attention.publish(of_warps[threadIdx.x / kWarp]);
  __syncthreads();

  constexpr int kQuads = kDim / 4;
  const int head = threadIdx.x / kQuads;
  const int quad = threadIdx.x % kQuads;
  const bool is_real = head < group.heads;
  Sums sums;
  sums.add<kWarps>(is_real ? kWarps : 0, [&](int warp) {
    const WarpSums<kDim>& theirs = of_warps[warp];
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
  const float scale = sums.total == 0 ? 0 : __frcp_rn(sums.total);
  const float4 result{sums.values.x * scale, sums.values.y * scale, sums.values.z * scale, sums.values.w * scale};
  const Floats y = a.y.at(group.sequence, group.token, group.first_head + head) + 4 * quad;
  if (y.dtype == DType::f32) shared::store(y.data, result);
  if (y.dtype != DType::f32)
    shared::store(y.data, uint2{narrow_pair(y.dtype, result.x, result.y), narrow_pair(y.dtype, result.z, result.w)});
}

}  // namespace

bool plan_attention_heads(const shared::AttentionCall& call, PlanBuilder& plan) {
  constexpr int64_t kMaxExtent = 1 << 26;
  const AttentionView& sizes = call.sizes;
  const DType dtype = call.keys.dtype();
  if (dtype == DType::f32 || call.mask || sizes.dim != sizes.value_dim || (sizes.dim != 64 && sizes.dim != 128))
    return false;
  // A warp's keys must lie in one page.
  if (call.page_table && call.keys.size(2) % kWarpKeys != 0) return false;
  const int groups_per_key_head = ceil_div(sizes.share, kHeads);
  const int64_t groups = sizes.sequences * sizes.tokens * (sizes.heads / sizes.share) * groups_per_key_head;
  if (std::max({groups, call.capacity(), std::abs(call.keys.stride(2)), std::abs(call.values.stride(2))}) > kMaxExtent)
    return false;
  const Gpu& gpu = Gpu::of(plan);
  const int multiprocessors = std::min(gpu.multiprocessors(), LaunchTarget::kCounters);
  const int splits = std::max<int64_t>(1, std::min(multiprocessors / groups, ceil_div(call.capacity(), kBlockKeys)));
  const Tensor partials = plan.temporary({splits > 1 ? groups * splits : 0, kHeads, sizes.dim + 4}, DType::f32);
  const auto kernel = sizes.dim == 64
                          ? (dtype == DType::f16 ? attend_heads<DType::f16, 64> : attend_heads<DType::bf16, 64>)
                          : (dtype == DType::f16 ? attend_heads<DType::f16, 128> : attend_heads<DType::bf16, 128>);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), 0);
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max<int64_t>(groups * splits, multiprocessors),
                  .threads = kThreads,
                  .is_even = groups <= multiprocessors};
  plan.launch([=](const Run& run) {
    launch(run, kernel, grid,
           {call.bind(run), groups_per_key_head, int(groups), splits, LaunchTarget::of(run).counters,
            run.data<float4>(partials)});
  });
  return true;
}

}  // namespace frit::cuda
