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

/// A block owns a token, and a thread counts how many experts come before each of its own. Shared memory has the keys
/// of the experts and of the groups, and then two floats for each expert.
__global__ __launch_bounds__(kThreads) void route(const __grid_constant__ kernels::Routing r, int64_t tokens) {
  extern __shared__ uint64_t keys[];
  warm_up(r);
  wait_for_previous_grid();
  if (blockIdx.x >= tokens) return;
  const Floats logits = r.logits[blockIdx.x];
  auto* chosen = reinterpret_cast<float*>(keys + r.experts + r.groups);
  float* scales = chosen + r.experts;
  float top = 0;
  if (r.ranks_by_score()) {
    top = rank_by_score(r, logits, keys, chosen);
  } else {
    for (int expert = threadIdx.x; expert < r.experts; expert += kThreads)
      keys[expert] = r.key_of(logits[expert], expert);
  }
  __syncthreads();
  for (int expert = threadIdx.x; expert < r.experts; expert += kThreads) {
    const uint64_t own = keys[expert];
    const float scale = r.scale_of(expert);
    int place = 0;
#pragma unroll 16
    for (int other = 0; other < r.experts; ++other) place += keys[other] > own;
    if (place >= r.k) continue;
    chosen[place] = logits[expert];
    scales[place] = scale;
    r.expert_ids[int64_t{blockIdx.x} * r.k + place] = expert;
  }
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  if (!r.ranks_by_score()) top = chosen[0];
  float total = 0;
  for (int i = lane(); i < (r.renormalize ? r.k : r.experts); i += kWarp)
    total += r.score(r.renormalize ? chosen[i] : logits[i], top);
  total = r.renormalize || r.is_softmax ? reduce_lanes(total, Add()) : 1;
  for (int i = lane(); i < r.k; i += kWarp)
    r.gates[int64_t{blockIdx.x} * r.k + i] = r.score(chosen[i], top) / total * scales[i];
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

/// A block owns one group, and a warp a stretch of the choices. It counts the rows before its own, then places them.
__global__ __launch_bounds__(kThreads) void group(const __grid_constant__ kernels::Grouping grouping) {
  __shared__ int own_of_warps[kWarps];
  wait_for_previous_grid();
  const int mine = blockIdx.x;
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int64_t stretch = (int64_t{grouping.choices} + kThreads - 1) / kThreads * kWarp;
  const auto group_at = [&](int64_t choice) {
    return choice < grouping.choices ? grouping.group_of(choice) : INT32_MAX;
  };
  int earlier = 0;
  int own = 0;
  for (int64_t choice = warp * stretch + lane; choice < (warp + 1) * stretch; choice += kWarp) {
    const int found = group_at(choice);
    earlier += found < mine;
    own += found == mine;
  }
  own = reduce_lanes(own, Add());
  if (lane == 0) own_of_warps[warp] = own;
  const int first = reduce_block(earlier, Add());
  int row = first;
  for (int other = 0; other < warp; ++other) row += own_of_warps[other];
  if (threadIdx.x == kThreads - 1 && mine < grouping.experts) grouping.counts[mine] = row + own - first;
  for (int64_t choice = warp * stretch + lane; choice < (warp + 1) * stretch; choice += kWarp) {
    const bool is_mine = group_at(choice) == mine;
    const unsigned lanes = __ballot_sync(kAllLanes, is_mine);
    if (is_mine) grouping.place(choice, mine, row + __popc(lanes & ((1U << lane) - 1)));
    row += __popc(lanes);
  }
}

void group_choices(const Run& run, const kernels::Grouping& grouping, int32_t* /*scratch*/) {
  launch(run, group, {grouping.experts + 1, kThreads}, grouping);
}

/// A thread owns eight values of a token.
struct CombineVectors : kernels::Combining {
  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, width / kVec8);
    const int64_t column = i * kVec8 - token * width;
    Vec8 sums = shared ? load_vec8(shared[token] + column) : Vec8{};
    for_each_choice(token, [&](Floats row, float gate) {
      const Vec8 values = load_vec8(row + column);
      for (int e = 0; e < kVec8; ++e) sums[e] += gate * values[e];
    });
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
