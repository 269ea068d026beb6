// Routing tokens to experts, and back.
#include "cuda/runtime/vec8.cuh"
#include "kernels/experts.hpp"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

struct WarpLanes {
  __device__ static int first() { return threadIdx.x % kWarp; }
  __device__ static int step() { return kWarp; }
  __device__ static uint64_t largest(uint64_t key) {
    return reduce_lanes(key, [](uint64_t a, uint64_t b) { return a > b ? a : b; });
  }
  __device__ static float total(float sum) { return reduce_lanes(sum, Add()); }
};

/// A warp owns a token.
__global__ __launch_bounds__(kThreads) void route(const __grid_constant__ shared::Routing routing, int64_t tokens) {
  take_turn();
  const int64_t token = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarp;
  if (token < tokens) routing.route(token, WarpLanes());
}

void route_tokens(const Run& run, int64_t tokens, const shared::Routing& routing) {
  launch(run, route, {ceil_div(tokens, kWarps), kThreads}, routing, tokens);
}

/// A block owns one group, and a warp a stretch of the choices. It counts the rows before its own, then places them.
__global__ __launch_bounds__(kThreads) void group(const __grid_constant__ shared::Grouping grouping) {
  __shared__ int own_of_warps[kWarps];
  take_turn();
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

void group_choices(const Run& run, const shared::Grouping& grouping, int32_t* /*scratch*/) {
  launch(run, group, {grouping.experts + 1, kThreads}, grouping);
}

/// A thread owns eight values of a token.
struct CombineOctets : shared::Combining {
  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, width / kOctet);
    const int64_t column = i * kOctet - token * width;
    Octet sums = shared ? load_octet(shared[token] + column) : Octet{};
    for_each_choice(token, [&](Floats row, float gate) {
      const Octet values = load_octet(row + column);
      for (int e = 0; e < kOctet; ++e) sums[e] += gate * values[e];
    });
    store_octet(y[token] + column, sums);
  }
};

struct CombineValues : shared::Combining {
  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, width);
    const int64_t column = i - token * width;
    float sum = shared ? shared[token][column] : 0;
    for_each_choice(token, [&](Floats row, float gate) { sum += gate * row[column]; });
    y[token].set(column, sum);
  }
};

bool plan_unpermute(const ops::MoeUnpermute& given, PlanBuilder& plan) {
  const ops::MoeUnpermute op = shared::staged(given, plan);
  const bool by_octets = fits_octets(op.rows) && fits_octets(op.shared) && fits_octets(op.y);
  plan.launch([=](const Run& run) {
    if (by_octets) return Loop::launch(run, op.y.elements() / kOctet, CombineOctets{shared::bind_combining(run, op)});
    Loop::launch(run, op.y.elements(), CombineValues{shared::bind_combining(run, op)});
  });
  return true;
}

const Kernel<ops::MoeRoute> moe_route(shared::kFloats, shared::plan_route<route_tokens>);
const Kernel<ops::MoePermute> moe_permute(shared::kFloats, shared::plan_permute<group_choices>);
const Kernel<ops::MoeUnpermute> moe_unpermute(shared::kFloats, plan_unpermute);

}  // namespace
}  // namespace frit::cuda
