// Routing tokens to experts, and back.
#include "cuda/experts/routing.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;

/// Fills `keys` from the biased scores, and gives the best logit. `ranks` is room for one of each expert.
__device__ float rank_by_score(const kernels::Routing& r, Floats logits, uint64_t* keys, float* ranks) {
  float top = -kInfinity;
  float total = 1;
  if (r.is_softmax) {
    for (int expert = threadIdx.x; expert < r.experts; expert += kThreads) top = fmaxf(top, logits[expert]);
    top = reduce_block(top, Larger());
    total = 0;
    for (int expert = threadIdx.x; expert < r.experts; expert += kThreads) total += r.score(logits[expert], top);
    total = reduce_block(total, Add());
  }
  for (int expert = threadIdx.x; expert < r.experts; expert += kThreads) {
    ranks[expert] = r.biased(r.score(logits[expert], top) / total, expert);
    keys[expert] = r.key_of(ranks[expert], expert);
  }
  if (r.groups == 1) return top;
  uint64_t* group_keys = keys + r.experts;
  __syncthreads();
  for (int group = threadIdx.x; group < r.groups; group += kThreads) group_keys[group] = r.key_of_group(ranks, group);
  __syncthreads();
  for (int expert = threadIdx.x; expert < r.experts; expert += kThreads)
    keys[expert] = r.key_in_groups(ranks[expert], expert, group_keys);
  return top;
}

__device__ int count_above(uint64_t key, const uint64_t* keys, int count) {
  int above = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) above += keys[i] > key;
  return above;
}

/// Lists the `k` experts with the largest keys, in the place of those. The best `k` of each 32 are the candidates.
__device__ __forceinline__ const int* choose_experts(const kernels::Routing& r, uint64_t* keys, uint64_t* candidates) {
  const int each = ::min(r.k, kWarp);
  __syncthreads();
#pragma unroll 1
  for (int expert = threadIdx.x; expert < r.experts; expert += kThreads) {
    const int first = expert - lane();
    const int place = count_above(keys[expert], keys + first, ::min(kWarp, r.experts - first));
    if (place < each) candidates[first / kWarp * each + place] = keys[expert];
  }
  __syncthreads();
  auto* chosen = reinterpret_cast<int*>(keys);
  const int count = r.experts / kWarp * each + ::min(r.experts % kWarp, each);
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) {
    if (const int place = count_above(candidates[i], candidates, count); place < r.k)
      chosen[place] = r.experts - int(candidates[i]);
  }
  __syncthreads();
  return chosen;
}

/// A block owns a token. Shared memory has the keys of the experts and of the groups, and then as much again as the
/// first.
__global__ __launch_bounds__(kThreads) void route(const __grid_constant__ kernels::Routing r, int64_t tokens) {
  extern __shared__ uint64_t keys[];
  const Floats logits = r.logits[blockIdx.x];
  uint64_t* spare = keys + r.experts + r.groups;
  warm_up(r);
  wait_for_previous_grid();
  if (blockIdx.x >= tokens) return;
  float top = 0;
  if (r.ranks_by_score()) {
    top = rank_by_score(r, logits, keys, reinterpret_cast<float*>(spare));
  } else {
    for (int expert = threadIdx.x; expert < r.experts; expert += kThreads)
      keys[expert] = r.key_of(logits[expert], expert);
  }
  const int* chosen = choose_experts(r, keys, spare);
  if (threadIdx.x >= kWarp) return;
  if (!r.ranks_by_score()) top = logits[chosen[0]];
  float total = 0;
#pragma unroll 1
  for (int i = lane(); i < (r.renormalize ? r.k : r.experts); i += kWarp)
    total += r.score(logits[r.renormalize ? chosen[i] : i], top);
  total = r.renormalize || r.is_softmax ? reduce_lanes(total, Add()) : 1;
#pragma unroll 1
  for (int i = lane(); i < r.k; i += kWarp) {
    const int64_t choice = int64_t{blockIdx.x} * r.k + i;
    r.gates[choice] = r.score(logits[chosen[i]], top) / total * r.scale_of(chosen[i]);
    r.expert_ids[choice] = chosen[i];
  }
}

bool plan_route(const ops::MoeRoute& op, PlanBuilder& plan) {
  constexpr int64_t kMaxExperts = 4096;
  const Shape shape = ops::row_shape(op.logits);
  if (shape[1] > kMaxExperts || shape[0] > kMaxBlocks) return false;
  const int shared_bytes = (2 * shape[1] + (ops::limits_groups(op) ? op.groups : 1)) * sizeof(uint64_t);
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(route), Gpu::of(plan).even_shared_bytes());
  const Grid grid{.blocks = shape[0], .threads = kThreads, .shared_bytes = shared_bytes, .may_be_padded = true};
  kernels::plan_route(op, plan, [grid](const Run& run, int64_t tokens, const kernels::Routing& routing) {
    launch(run, route, grid, routing, tokens);
  });
  return true;
}

constexpr int kGroupingWarps = 16;

/// A block owns one group, and a warp a stretch of the choices. It counts the rows before its own, then places them.
__global__ __launch_bounds__(kGroupingWarps* kWarp) void group(const __grid_constant__ kernels::Grouping grouping) {
  constexpr int kAtOnce = 4;
  __shared__ int own_of_warps[kGroupingWarps];
  const int mine = blockIdx.x;
  const int warp = threadIdx.x / kWarp;
  const unsigned stretch = (unsigned(grouping.choices) + blockDim.x - 1) / blockDim.x * kWarp;
  const unsigned end = ::min((warp + 1) * stretch, unsigned(grouping.choices));
  const auto for_each_choice = [&](const auto& visit) {
#pragma unroll 1
    for (unsigned first = warp * stretch; first < end; first += kAtOnce * kWarp) {
      const auto choice_at = [&](int i) { return first + i * kWarp + lane(); };
      PendingIndex ids[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) ids[i] = {grouping.expert_ids, ::min(choice_at(i), end - 1)};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const bool counts = uint64_t(ids[i].get()) < grouping.experts &&
                            (grouping.mask == nullptr || grouping.mask[::min(choice_at(i), end - 1)] != 0);
        visit(choice_at(i), choice_at(i) >= end ? INT32_MAX : counts ? int(ids[i].get()) : grouping.experts);
      }
    }
  };
  warm_up(grouping);
  wait_for_previous_grid();
  int earlier = 0;
  int own = 0;
  for_each_choice([&](unsigned /*choice*/, int found) { earlier += found < mine, own += found == mine; });
  own = __reduce_add_sync(kAllLanes, own);
  if (lane() == 0) own_of_warps[warp] = own;
  const int first = reduce_block(earlier, Add());
  int row = first + __reduce_add_sync(kAllLanes, lane() < warp ? own_of_warps[lane()] : 0);
  if (threadIdx.x == blockDim.x - 1 && mine < grouping.experts) grouping.counts[mine] = row + own - first;
  if (own == 0) return;
  for_each_choice([&](unsigned choice, int found) {
    const unsigned lanes = __ballot_sync(kAllLanes, found == mine);
    if (found == mine) grouping.place(choice, mine, row + __popc(lanes & ((1U << lane()) - 1)));
    row += __popc(lanes);
  });
  // The block of the choices that do not count reports those whose ids are out of range.
#pragma unroll 1
  for (unsigned choice = warp * stretch + lane(); mine == grouping.experts && choice < end; choice += kWarp)
    grouping.group_of(choice);
}

void group_choices(const Run& run, const kernels::Grouping& grouping, int32_t* /*scratch*/) {
  launch(run, group, {grouping.experts + 1, kGroupingWarps * kWarp}, grouping);
}

/// A thread owns eight values of a token, and loads those of several choices together.
struct CombineVectors : kernels::Combining {
  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, width / kVec8);
    const int64_t column = i * kVec8 - token * width;
    Vec8 sums = shared ? load_vec8(shared[token] + column) : Vec8{};
    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (int64_t first = token * k, end = first + k; first < end; first += kAtOnce) {
      PendingIndex numbers[kAtOnce];
      RawVec8 raw[kAtOnce];
      bool counts[kAtOnce];
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) numbers[j] = {route, ::min(first + j, end - 1)};
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        counts[j] = first + j < end && has_row(numbers[j].get());
        if (counts[j]) raw[j] = RawVec8(rows[numbers[j].get()] + column);
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (!counts[j]) continue;
        const float gate = gate_of(first + j);
        const Vec8 values = raw[j].as(rows.first.dtype);
        for (int e = 0; e < kVec8; ++e) sums[e] += gate * values[e];
      }
    }
    store_vec8(y[token] + column, sums);
  }
};

struct CombineValues : kernels::Combining {
  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, width);
    const int64_t column = i - token * width;
    float sum = shared ? shared[token][column] : 0;
    for_each_choice(token, [&](Floats row, float gate) { sum += gate * row[column]; });
    y[token].set(column, sum);
  }
};

bool plan_unpermute(const ops::MoeUnpermute& given, PlanBuilder& plan) {
  const ops::MoeUnpermute op = kernels::staged(given, plan);
  const bool by_vectors = fits_vec8(op.rows) && fits_vec8(op.shared) && fits_vec8(op.y);
  plan.launch([=](const Run& run) {
    if (by_vectors) return Loop::launch(run, op.y.elements() / kVec8, CombineVectors{kernels::bind_combining(run, op)});
    Loop::launch(run, op.y.elements(), CombineValues{kernels::bind_combining(run, op)});
  });
  return true;
}

const Kernel<ops::MoeRoute> moe_route(kFloats, plan_route);
const Kernel<ops::MoePermute> moe_permute(kFloats, kernels::plan_permute<group_choices>);
const Kernel<ops::MoeUnpermute> moe_unpermute(kFloats, plan_unpermute);

}  // namespace

Tensor plan_grouping(const ops::MoePermute& op, PlanBuilder& plan) {
  return kernels::plan_grouping<group_choices>(op, plan);
}

}  // namespace frit::cuda
