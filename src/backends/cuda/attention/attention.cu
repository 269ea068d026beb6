// Attention for whatever the kernels on the tensor cores cannot take.
//
// A block owns one query and one split of its keys. A team of lanes owns a key, with a vector of eight of it in each
// lane, and has several keys and values in flight at once. Each team keeps its own running softmax, and they meet at
// the end. The number of splits is fixed, as a graph needs, and those beyond the keys that there are have nothing to
// do. The last split to finish combines them all, always in the same order.
#include "cuda/attention/prefill.hpp"

#include <bit>

#include "core/independent_rows.hpp"
#include "cuda/attention/decode.hpp"
#include "cuda/attention/prefill_hopper.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

using kernels::AttentionView;
using kernels::KeyRange;

constexpr int kThreads = 256;
constexpr int kMaxDim = kWarp * kVec8;
/// Splits are multiples of this many keys, so a short sequence needs no combining.
constexpr int kSplitKeys = 128;

struct Query {
  int64_t sequence;
  int64_t token;
  int head;
};

/// A running softmax over some keys. Each thread has a part of the values.
template <int kValues>
struct Running {
  float top = -kInfinity;
  float total = 0;
  float values[kValues] = {};

  __device__ void raise_top(float candidate) {
    if (!(candidate > top)) return;
    const float factor = __expf(top - candidate);
    total *= factor;
    for (float& value : values) value *= factor;
    top = candidate;
  }
  __device__ float weight(float score) const { return score == -kInfinity ? 0 : __expf(score - top); }
};

template <DType kDType>
__device__ Running<kVec8> attend(const AttentionView& a, Query query, KeyRange keys, int team_size) {
  constexpr int kAtOnce = kDType == DType::f32 ? 4 : 8;
  const int teams = kThreads / team_size;
  const int column = threadIdx.x % team_size * kVec8;
  const int kv_head = query.head / a.group_size;
  const Vec8 q = column < a.dim ? load_vec8(a.q.at(query.sequence, query.token, query.head) + column) : Vec8{};
  kernels::Cache key_cache = a.keys;
  kernels::Cache value_cache = a.values;
  key_cache.first.dtype = value_cache.first.dtype = kDType;
  Running<kVec8> running;
  for (int first = keys.first; first < keys.last; first += kAtOnce * teams) {
    float scores[kAtOnce];
    kernels::Slot slots[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int key = first + i * teams + threadIdx.x / team_size;
      scores[i] = key >= keys.last    ? -kInfinity
                  : a.mask != nullptr ? a.bias(query.sequence, query.token, query.head, key)
                                      : 0;
      slots[i] = a.paging.find(query.sequence, ::min(key, keys.last - 1));
    }
    RawVec8 raw_keys[kAtOnce];
    RawVec8 raw_values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      // A hidden key is never loaded, so it does not matter what it holds.
      const bool is_loaded = scores[i] != -kInfinity && slots[i].page >= 0;
      if (is_loaded && column < a.dim) raw_keys[i] = RawVec8(key_cache.at(slots[i], kv_head).floats() + column);
      if (is_loaded && column < a.value_dim)
        raw_values[i] = RawVec8(value_cache.at(slots[i], kv_head).floats() + column);
    }
    float top = -kInfinity;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const Vec8 key = raw_keys[i].as(kDType);
      float dot = 0;
      for (int k = 0; k < kVec8; ++k) dot += q[k] * key[k];
      dot = reduce_lanes(dot, Add(), team_size);
      const float score = a.softcap != 0 ? a.softcap * tanhf(dot * a.scale / a.softcap) : dot * a.scale;
      if (scores[i] != -kInfinity) scores[i] += score;
      top = fmaxf(top, scores[i]);
    }
    running.raise_top(top);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float weight = running.weight(scores[i]);
      const Vec8 value = raw_values[i].as(kDType);
      running.total += weight;
      for (int k = 0; k < kVec8; ++k) running.values[k] += weight * value[k];
    }
  }
  return running;
}

/// Afterwards thread i has value i.
__device__ Running<1> combine_teams(Running<kVec8> mine, int team_size) {
  __shared__ alignas(16) float values[kThreads * kVec8];
  __shared__ float totals[kThreads];
  Running<1> all;
  all.top = reduce_block(mine.top, Larger());
  mine.raise_top(all.top);
  for (int k = 0; k < kVec8; ++k) values[threadIdx.x * kVec8 + k] = mine.values[k];
  totals[threadIdx.x] = mine.total;
  __syncthreads();
  for (int first = 0; first < kThreads && threadIdx.x < team_size * kVec8; first += team_size) {
    all.values[0] += values[first * kVec8 + threadIdx.x];
    all.total += totals[first];
  }
  return all;
}

struct Splits {
  int count;
  int* arrived;     ///< for each query
  float* partials;  ///< [queries, count, value_dim + 2]
};

/// Publishes this split's sums. True in the block that is the last to do so, which then has those of all splits.
__device__ bool combine_splits(Running<1>& sums, const Splits& splits, int64_t query, int split, int active, int dim) {
  float* first = splits.partials + query * splits.count * (dim + 2);
  float* mine = first + split * (dim + 2);
  if (threadIdx.x < dim) mine[threadIdx.x] = sums.values[0];
  if (threadIdx.x == 0) mine[dim] = sums.top, mine[dim + 1] = sums.total;
  __threadfence();
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(splits.arrived + query, 1) == active - 1)) return false;
  __threadfence();
  if (threadIdx.x == 0) splits.arrived[query] = 0;
  sums = {};
#pragma unroll 4
  for (const float* other = first; other < first + active * (dim + 2); other += dim + 2) {
    const float top = __ldcg(other + dim);
    sums.raise_top(top);
    sums.total += sums.weight(top) * __ldcg(other + dim + 1);
    sums.values[0] += sums.weight(top) * __ldcg(other + ::min(int(threadIdx.x), dim));
  }
  return true;
}

template <DType kDType>
__global__ __launch_bounds__(kThreads, 2) void attend_one(const __grid_constant__ AttentionView a, Splits splits,
                                                          int team_size) {
  wait_for_previous_grid();
  if (blockIdx.x == 0) a.check_starts(threadIdx.x, kThreads);
  const int64_t queries = a.rows() * a.heads;
  for (int64_t item = blockIdx.x; item < queries * splits.count; item += gridDim.x) {
    const int split = quotient(item, queries);
    const int64_t number = item - split * queries;
    const int64_t row = quotient(number, a.heads);
    const int64_t sequence =
        a.is_flat ? a.last_sequence_with([&](int64_t each) { return a.start_of(each); }, row) : quotient(row, a.tokens);
    const Query query{sequence, a.is_flat ? row : row - sequence * a.tokens, int(number - row * a.heads)};
    const KeyRange all = a.range(query.sequence, query.token);
    const int length = all.part(0, splits.count, kSplitKeys).last - all.first;
    const int active = length == 0 ? 1 : (all.last - all.first + length - 1) / length;
    if (split >= active) continue;
    const KeyRange keys = all.part(split, splits.count, kSplitKeys);
    Running<1> sums = combine_teams(attend<kDType>(a, query, keys, team_size), team_size);
    if (active > 1 && !combine_splits(sums, splits, number, split, active, a.value_dim)) continue;
    if (threadIdx.x >= a.value_dim) continue;
    a.y.at(query.sequence, query.token, query.head)
        .set(threadIdx.x, sums.total == 0 ? 0 : sums.values[0] / (sums.total + a.sink_weight(query.head, sums.top)));
  }
}

bool plan_attention(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const AttentionView& sizes = call.sizes;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  if ((sizes.dim | sizes.value_dim) % kVec8 != 0) return false;
  if (plan_attention_ring(call, plan) || plan_attention_tiles(call, plan) || plan_attention_heads(call, plan))
    return true;
  if (is_float8(call.keys.dtype())) return plan_attention_tiles(call, plan, /*takes_few=*/true);
  if (widest > kMaxDim) return false;
  const int64_t queries = sizes.rows() * sizes.heads;
  const int multiprocessors = std::min(Gpu::of(plan).multiprocessors(), LaunchTarget::kCounters);
  const bool is_few = call.page_table && sizes.rows() <= kIndependentRows && queries <= LaunchTarget::kCounters;
  const int splits = std::max<int64_t>(
      1, std::min(multiprocessors / (is_few ? sizes.heads : queries), ceil_div(call.capacity(), kSplitKeys)));
  const Tensor partials = plan.temporary({splits > 1 ? queries * splits : 0, sizes.value_dim + 2}, DType::f32);
  const DType dtype = call.keys.dtype();
  const auto kernel = dtype == DType::f32   ? attend_one<DType::f32>
                      : dtype == DType::f16 ? attend_one<DType::f16>
                                            : attend_one<DType::bf16>;
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max<int64_t>(queries * splits, multiprocessors),
                  .threads = kThreads,
                  .is_even = queries * splits <= multiprocessors};
  plan.launch([=](const Run& run) {
    launch(run, kernel, grid, call.bind(run), Splits{splits, LaunchTarget::of(run).counters, run.data<float>(partials)},
           std::bit_ceil(unsigned(widest / kVec8)));
  });
  return true;
}

const kernels::AttentionRegistration registration(kernel_table(), plan_attention, kVec8Alignment);

}  // namespace
}  // namespace frit::cuda
