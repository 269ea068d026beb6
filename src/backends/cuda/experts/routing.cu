// Routing tokens to experts, and back.
#include "cuda/experts/routing.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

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

/// A warp lists the `k` experts with the largest keys, which it clears. A lane keeps the largest of every 32nd.
__device__ __forceinline__ void choose_experts(const kernels::Routing& r, uint64_t* keys, int* chosen) {
  uint64_t own = 0;
#pragma unroll 1
  for (int place = 0; place < r.k; ++place) {
    if (own == 0) {
#pragma unroll 4
      for (int expert = lane(); expert < r.experts; expert += kWarp) own = ::max(own, keys[expert]);
    }
    const uint32_t rank = __reduce_max_sync(kAllLanes, uint32_t(own >> 32));
    const int expert = r.experts - __reduce_max_sync(kAllLanes, own >> 32 == rank ? uint32_t(own) : 0);
    if (expert % kWarp == lane()) chosen[place] = expert, keys[expert] = own = 0;
  }
  __syncwarp();
}

/// A block owns a token. Shared memory has the keys of the experts and of the groups, and then a word for each expert.
__global__ __launch_bounds__(kThreads) void route(const __grid_constant__ kernels::Routing r, int64_t tokens) {
  extern __shared__ uint64_t keys[];
  const Floats logits = r.logits[blockIdx.x];
  auto* chosen = reinterpret_cast<int*>(keys + r.experts + r.groups);
  warm_up(r);
  wait_for_previous_grid();
  if (blockIdx.x >= tokens) return;
  float top = 0;
  if (r.ranks_by_score()) {
    top = rank_by_score(r, logits, keys, reinterpret_cast<float*>(chosen));
  } else {
    for (int expert = threadIdx.x; expert < r.experts; expert += kThreads)
      keys[expert] = r.key_of(logits[expert], expert);
  }
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  choose_experts(r, keys, chosen);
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
  const int shared_bytes =
      (shape[1] + (ops::limits_groups(op) ? op.groups : 1)) * sizeof(uint64_t) + shape[1] * sizeof(int);
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(route), Gpu::of(plan).even_shared_bytes());
  const Grid grid{.blocks = shape[0], .threads = kThreads, .shared_bytes = shared_bytes, .may_be_padded = true};
  kernels::plan_route(op, plan, [grid](const Run& run, int64_t tokens, const kernels::Routing& routing) {
    launch(run, route, grid, routing, tokens);
  });
  return true;
}

/// A block owns one group, and a warp a stretch of the choices. It counts the rows before its own, then places them.
__global__ __launch_bounds__(kThreads) void group(const __grid_constant__ kernels::Grouping grouping) {
  __shared__ int own_of_warps[kWarps];
  wait_for_previous_grid();
  const int mine = blockIdx.x;
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int64_t stretch = (int64_t{grouping.choices} + kThreads - 1) / kThreads * kWarp;
  const auto for_each_choice = [&](const auto& visit) {
    constexpr int kAtOnce = 8;
#pragma unroll 1
    for (int64_t first = warp * stretch + lane, end = (warp + 1) * stretch; first < end; first += kAtOnce * kWarp) {
      PendingIndex ids[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        ids[i] = {grouping.expert_ids, ::min(first + i * kWarp, int64_t{grouping.choices} - 1)};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t choice = first + i * kWarp;
        if (choice < end)
          visit(choice, choice < grouping.choices ? grouping.group_of(choice, ids[i].get()) : INT32_MAX);
      }
    }
  };
  int earlier = 0;
  int own = 0;
  for_each_choice([&](int64_t /*choice*/, int found) { earlier += found < mine, own += found == mine; });
  own = reduce_lanes(own, Add());
  if (lane == 0) own_of_warps[warp] = own;
  const int first = reduce_block(earlier, Add());
  int row = first;
  for (int other = 0; other < warp; ++other) row += own_of_warps[other];
  if (threadIdx.x == kThreads - 1 && mine < grouping.experts) grouping.counts[mine] = row + own - first;
  if (own == 0) return;
  for_each_choice([&](int64_t choice, int found) {
    const unsigned lanes = __ballot_sync(kAllLanes, found == mine);
    if (found == mine) grouping.place(choice, mine, row + __popc(lanes & ((1U << lane) - 1)));
    row += __popc(lanes);
  });
}

void group_choices(const Run& run, const kernels::Grouping& grouping, int32_t* /*scratch*/) {
  launch(run, group, {grouping.experts + 1, kThreads}, grouping);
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
