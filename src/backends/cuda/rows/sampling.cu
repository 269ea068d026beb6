// sample. A block owns a row. Thresholds come from histograms of integers, so atomics do not make the result vary.
#include "kernels/sampling.hpp"

#include "cuda/array/math.cuh"

namespace frit::cuda {
namespace {

using kernels::kDigitBits;
using kernels::kDigits;
using kernels::order_key;
using Mass = unsigned long long;

constexpr int kThreads = kDigits / 2;

/// The sum of `mine` over the threads before this one.
__device__ Mass sum_before(Mass mine) {
  __shared__ Mass of_warps[kThreads / kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  Mass through = mine;
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const Mass earlier = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += earlier;
  }
  __syncthreads();
  if (lane == kWarp - 1) of_warps[threadIdx.x / kWarp] = through;
  __syncthreads();
  return through - mine + reduce_lanes(lane < threadIdx.x / kWarp ? of_warps[lane] : 0, Add());
}

/// The largest key such that the scores from it up weigh at least `wanted`.
__device__ uint32_t find_threshold(const float* scores, int count, Mass wanted, const auto& weight) {
  __shared__ Mass weights[kDigits];
  __shared__ Mass chosen[2];  // the digit, and what is still wanted of it
  uint64_t found = 0;
  for (int shift = kernels::kTopDigitShift; shift >= 0; shift -= kDigitBits) {
    const int high = kDigits - 1 - 2 * threadIdx.x;
    weights[high] = weights[high - 1] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const uint64_t top_digits = order_key(scores[i]) >> shift;
      const Mass mass = top_digits >> kDigitBits == found ? weight(scores[i]) : 0;
      if (mass != 0) atomicAdd(&weights[top_digits % kDigits], mass);
    }
    __syncthreads();
    Mass above = sum_before(weights[high] + weights[high - 1]);
    for (int digit = high; digit >= high - 1; above += weights[digit--]) {
      if (above < wanted && above + weights[digit] >= wanted) chosen[0] = digit, chosen[1] = wanted - above;
    }
    __syncthreads();
    found = found << kDigitBits | chosen[0];
    wanted = chosen[1];
  }
  return found;
}

__device__ void sample_row(const kernels::SampleView& view, int64_t row) {
  const int count = view.vocabulary;
  float* scores = view.scores + row * count;
  kernels::RowHealth health;
  for (int token = threadIdx.x; token < count; token += kThreads) view.set_score(row, token, health);
  health.has_nan = __syncthreads_or(health.has_nan) != 0;
  health.has_finite = __syncthreads_or(health.has_finite) != 0;
  if (!health.allows_draw()) {
    if (threadIdx.x == 0) view.refuse(row, health);
    return;
  }
  for (int64_t i = threadIdx.x; i < view.history_length; i += kThreads) view.penalise(row, i);
  __syncthreads();
  Largest<float> top;
  for (int token = threadIdx.x; token < count; token += kThreads) top = top.merge(top, {scores[token], token});
  top = reduce_block(top, [](auto a, auto b) { return a.merge(a, b); });
  if (view.temperature == 0) {
    if (threadIdx.x == 0) view.tokens[row] = top.index;
    return;
  }

  kernels::Filter filter{view, top.value};
  if (view.top_k > 0) filter.least_key = find_threshold(scores, count, view.top_k, [](float) { return 1; });
  // Each thread has a stretch of tokens, so that the threads' order is the tokens'.
  const int stretch = (count + kThreads - 1) / kThreads;
  const int first = ::min(count, int(threadIdx.x) * stretch);
  const int last = ::min(count, first + stretch);
  const auto my_total = [&] {
    Mass total = 0;
    for (int token = first; token < last; ++token) total += filter(scores[token]);
    return total;
  };
  if (view.top_p < 1)
    filter.least_key = find_threshold(scores, count, view.nucleus(reduce_block(my_total(), Add())), filter);
  filter.least_mass = view.least_mass;

  const Mass mine = my_total();
  const Mass drawn = view.draw(row, reduce_block(mine, Add()));
  const Mass before = sum_before(mine);
  if (drawn >= before && drawn - before < mine) view.tokens[row] = filter.find(scores, first, last, drawn - before);
}

__global__ __launch_bounds__(kThreads) void sample_rows(const __grid_constant__ kernels::SampleView view,
                                                        int64_t rows) {
  wait_for_previous_grid();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) sample_row(view, row);
}

bool plan_sample(const ops::Sample& op, PlanBuilder& plan) {
  const kernels::SampleCall call(op, plan);
  plan.launch([=](const Run& run) {
    launch(run, sample_rows, {call.count(), kThreads}, call.bind(run), call.count());
  });
  return true;
}

const Kernel<ops::Sample> sample(kFloats, plan_sample);

}  // namespace
}  // namespace frit::cuda
