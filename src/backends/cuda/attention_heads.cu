// Attention for a decoding step, on the tensor cores.
//
// A block owns one token's heads that share a key head, up to eight, and one split of their keys, which are so read
// once. A warp takes 16 keys at a time, straight from memory into its fragments: a sum does not mind the order of its
// terms, so each lane can load whole octets. Scores have a head in each row. The values are summed transposed, with a
// head in each column, which takes half of the registers. The last split to finish combines them all, in a fixed order.
#include "cuda/attention_heads.hpp"
#include "cuda/forecast.hpp"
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
/// More keys keep memory busy by themselves.
constexpr int kFewKeys = 2048;

struct Work {
  AttentionView view;
  int groups_per_key_head;
  int groups;
  int splits;
  int* arrived;
  /// [groups, splits, kHeads, the kernel's dim / 4 + 1]
  float4* partials;
  Forecast forecast;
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

/// An index that is being loaded. Nothing waits for it until `get`, and the first-level cache keeps no copy.
class PendingIndex {
 public:
  __device__ explicit PendingIndex(int value) : low_(value) {}
  __device__ PendingIndex(shared::Indices from, int64_t i) : is_wide_(from.wide) {
    const int* words = reinterpret_cast<const int*>(from.data) + (from.wide ? 2 * i : i);
    low_ = __ldcg(words);
    high_ = __ldcg(words + from.wide);
  }
  __device__ int64_t get() const { return is_wide_ ? int64_t{high_} << 32 | uint32_t(low_) : low_; }

 private:
  int low_ = 0;
  int high_ = 0;
  bool is_wide_ = false;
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

/// The keys of one warp: 16 from `first` on, and again every `stride()`.
struct KeyShare {
  __device__ KeyShare(const Work& work, KeyRange seen, int split) : range(seen) {
    const int start = range.first / kWarpKeys * kWarpKeys;
    splits =
        range.last - start <= kUnsplitKeys ? 1 : ::min(work.splits, (range.last - start + kBlockKeys - 1) / kBlockKeys);
    first = split < splits ? start + split * kBlockKeys + threadIdx.x / kWarp * kWarpKeys : range.last;
  }
  __device__ int stride() const { return splits * kBlockKeys; }
  __device__ bool is_empty() const { return first >= range.last; }

  KeyRange range;
  /// Those that have any keys.
  int splits;
  int first;
};

/// One lane asks the second-level cache for the keys, and its neighbour for the values, if they lie together.
template <int kDim>
__device__ void ask_for(const AttentionView& a, const HeadGroup& group, int first, int last) {
  const shared::Cache& cache = lane() % 2 == 0 ? a.keys : a.values;
  if (first >= last || first + kWarpKeys > a.paging.capacity() || cache.slot_stride != kDim) return;
  const shared::Slot slot = KeyPlace(a.paging, group.sequence, first).get();
  if (slot.page >= 0 && slot.page < a.paging.pages) prefetch(cache.at(slot, group.kv_head).data, 2 * kWarpKeys * kDim);
}

__device__ void ask_for(const Forecast& forecast) {
  const int stripe = blockIdx.x + gridDim.x * (threadIdx.x / Forecast::kWeights);
  const Stripes& weight = forecast.weights[threadIdx.x % Forecast::kWeights];
  if (stripe < Forecast::kStripes && weight.bytes > 0)
    prefetch(weight.data + size_t{weight.stride} * stripe, weight.bytes);
}

template <int kDim>
using KeyTile = KeysAndValues<kWarpKeys, kDim>;

/// A lane's first octets of a warp's keys and values.
template <DType kDType, int kDim>
class TileSource {
 public:
  __device__ TileSource(const AttentionView& a, const HeadGroup& group, shared::Slot slot) {
    const auto find = [&](shared::Cache cache) {
      cache.first.dtype = kDType;
      return reinterpret_cast<const uint16_t*>(cache.at({slot.page, slot.index + key()}, group.kv_head).data) +
             column();
    };
    keys_ = find(a.keys);
    values_ = find(a.values);
  }

  /// A key outside the range is never loaded, so it does not matter what it holds.
  __device__ __forceinline__ void start_loading(const AttentionView& a, KeyTile<kDim>& tile, int first,
                                                KeyRange range) const {
#pragma unroll
    for (int i = 0; i < kWarpKeys; i += kWarp / kLanes) {
      const bool is_seen = range.contains(first + key() + i);
      copy_async(&tile.keys[key() + i][column()], keys_ + i * int(a.keys.slot_stride), is_seen);
      copy_async(&tile.values[key() + i][column()], values_ + i * int(a.values.slot_stride), is_seen);
    }
  }

 private:
  static constexpr int kLanes = kDim / kOctet;
  __device__ static int key() { return lane() / kLanes; }
  __device__ static int column() { return lane() % kLanes * kOctet; }

  const uint16_t* keys_;
  const uint16_t* values_;
};

/// The group's queries in the keys' dtype, and what takes a product with each to a score.
template <int kDim>
struct QueryHeads {
  static constexpr int kLanes = kDim / kOctet;

  /// A warp owns a head, or repeats the last.
  __device__ static Floats source(const AttentionView& a, const HeadGroup& group) {
    const int head = group.first_head + ::min(int(threadIdx.x / kWarp), group.heads - 1);
    return a.q.at(group.sequence, group.token, head) + lane() % kLanes * kOctet;
  }

  template <DType kDType>
  __device__ __forceinline__ void put(Octet octet, float scale) {
    float top = 0;
    for (int i = 0; i < kOctet; ++i) top = fmaxf(top, fabsf(octet[i]));
    const float excess = excess_over<kDType>(top, kLanes);
    for (int i = 0; i < kOctet; ++i) octet[i] = __fdividef(octet[i], excess);
    if (lane() < kLanes)
      store_octet({reinterpret_cast<std::byte*>(&values[threadIdx.x / kWarp][lane() * kOctet]), kDType}, octet);
    if (lane() == 0) scales[threadIdx.x / kWarp] = scale * kLog2E * excess;
  }

  uint16_t values[kHeads][kDim + kOctet];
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
  __device__ __forceinline__ void meet(const KeyTile<kDim>& tile, int first, KeyRange range) {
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
    KeyTile<kDim> tile;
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
  const unsigned per_token = a.heads / a.share * work.groups_per_key_head;
  const unsigned row = number / per_token;
  const int kv_head = number % per_token / work.groups_per_key_head;
  const int before = number % work.groups_per_key_head * kHeads;
  return {int(row / unsigned(a.tokens)), int(row % unsigned(a.tokens)), kv_head, kv_head * a.share + before,
          ::min(kHeads, a.share - before)};
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 2) void attend_heads(const __grid_constant__ Work work) {
  extern __shared__ int4 storage[];
  auto& memory = *reinterpret_cast<BlockMemory<kDim>*>(storage);
  KeyTile<kDim>& tile = memory.of_warps[threadIdx.x / kWarp].tile;
  const AttentionView& a = work.view;
  const int number = blockIdx.x % work.groups;
  const int split = blockIdx.x / work.groups;
  const HeadGroup group = find_group(work, number);
  const auto read_position = [&] {
    return a.paging.paged ? PendingIndex(a.positions, group.sequence * a.tokens + group.token) : PendingIndex(-1);
  };
  release_next();
  warm_up(work);

  // The launch before this one seldom writes the position or the page table, so what they hold now is a good guess.
  const int64_t guessed_position = read_position().get();
  bool is_sound = guessed_position >= 0 && guessed_position < a.paging.capacity();
  KeyShare share(work, is_sound ? a.range_from(guessed_position, a.paging.capacity()) : KeyRange{}, split);
  const shared::Slot guessed_slot = KeyPlace(a.paging, group.sequence, share.first).get();
  is_sound = is_sound && (share.is_empty() || (guessed_slot.page >= 0 && guessed_slot.page < a.paging.pages));
  const TileSource<kDType, kDim> guessed_source(a, group, guessed_slot);
  const Floats query_source = QueryHeads<kDim>::source(a, group);
  if (lane() < 2) ask_for<kDim>(a, group, share.first, share.range.last);
  if (share.range.last - share.range.first <= kFewKeys) ask_for(work.forecast);
  await_previous();
  if (split >= work.splits) return;

  const RawOctet query(query_source);
  const PendingIndex position = read_position();
  const KeyPlace place(a.paging, group.sequence, share.first);
  if (is_sound && !share.is_empty()) guessed_source.start_loading(a, tile, share.first, share.range);
  const auto start_loading = [&](int first, shared::Slot slot) {
    if (!a.paging.faults.check(slot.page, a.paging.pages, Fault::cache_page)) slot.page = 0;
    TileSource<kDType, kDim>(a, group, slot).start_loading(a, tile, first, share.range);
  };
  if (!is_sound || position.get() != guessed_position || place.get().page != guessed_slot.page) [[unlikely]] {
    await_copies();
    share = KeyShare(work, a.range(group.sequence, group.token), split);
    if (!share.is_empty()) start_loading(share.first, KeyPlace(a.paging, group.sequence, share.first).get());
  }
  const int active = share.splits;
  if (split >= active) return;
  memory.queries.template put<kDType>(query.as(query_source.dtype), a.scale);
  __syncthreads();

  WarpAttention<kDType, kDim> attention(memory.queries);
#pragma unroll 1
  for (int first = share.first; first < share.range.last; first += share.stride()) {
    const int next = first + share.stride();
    shared::Slot slot{};
    if (next < share.range.last) {
      const KeyPlace next_place(a.paging, group.sequence, next);
      if (lane() < 2) ask_for<kDim>(a, group, next, share.range.last);
      slot = next_place.get();
    }
    await_copies();
    __syncwarp();
    attention.meet(tile, first, share.range);
    __syncwarp();
    if (next < share.range.last) start_loading(next, slot);
  }
  attention.publish(memory.of_warps[threadIdx.x / kWarp].sums);
  __syncthreads();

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
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel));
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max<int64_t>(groups * splits, multiprocessors),
                  .threads = kThreads,
                  .shared_bytes = int(sizes.dim == 64 ? sizeof(BlockMemory<64>) : sizeof(BlockMemory<128>)),
                  .is_even = groups <= multiprocessors};
  plan.launch([=](const Run& run) {
    launch(run, kernel, grid,
           {call.bind(run), groups_per_key_head, int(groups), splits, LaunchTarget::of(run).counters,
            run.data<float4>(partials), Forecast::after(run)});
  });
  return true;
}

}  // namespace frit::cuda
