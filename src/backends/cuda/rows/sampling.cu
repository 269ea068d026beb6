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

/// Calls `visit(token, load(token))` for `first`, and each `step`-th token after it. One block has few threads to hide
/// the latency of memory with, so each has several loads in flight.
__device__ __forceinline__ void for_each_token(int first, int last, int step, const auto& load, const auto& visit) {
  constexpr int kAtOnce = 8;
#pragma unroll 1
  for (; first < last; first += kAtOnce * step) {
    decltype(load(0)) values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) values[i] = load(::min(first + i * step, last - 1));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * step < last) visit(first + i * step, values[i]);
    }
  }
}

/// The sum of `mine` over the lanes up to this one.
__device__ Mass sum_through(Mass mine) {
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const Mass earlier = __shfl_up_sync(kAllLanes, mine, distance);
    if (threadIdx.x % kWarp >= distance) mine += earlier;
  }
  return mine;
}

/// The sum of `mine` over the threads before this one.
__device__ Mass sum_before(Mass mine) {
  __shared__ Mass of_warps[kThreads / kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  const Mass through = sum_through(mine);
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
    // Most scores share their top digit with the one before, so a thread adds up each run of them itself.
    int digit_of_run = 0;
    Mass run = 0;
    const auto add = [&](int, float score) {
      const uint64_t top_digits = order_key(score) >> shift;
      const Mass mass = top_digits >> kDigitBits == found ? weight(score) : 0;
      if (mass == 0) return;
      if (run != 0 && top_digits % kDigits != digit_of_run) atomicAdd(&weights[digit_of_run], run), run = 0;
      digit_of_run = top_digits % kDigits;
      run += mass;
    };
    for_each_token(
        threadIdx.x, count, kThreads, [&](int token) { return scores[token]; }, add);
    if (run != 0) atomicAdd(&weights[digit_of_run], run);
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

/// The mass of the tokens [first, last) that this thread is `place` of `threads` to read.
__device__ Mass mass_of(const float* scores, const kernels::Filter& filter, int first, int last, int place,
                        int threads) {
  Mass total = 0;
  for_each_token(
      first + place, last, threads, [&](int token) { return scores[token]; },
      [&](int, float score) { total += filter(score); });
  return total;
}

/// Each warp weighs a stretch of the tokens. Then each thread weighs a part of the stretch that holds the draw.
__device__ void draw_token(const kernels::SampleView& view, int64_t row, const float* scores,
                           const kernels::Filter& filter) {
  __shared__ Mass chosen[2];  // the stretch's first token, and what is left of the draw there
  const int count = view.vocabulary;
  const int part = (count + kThreads * kWarp - 1) / (kThreads * kWarp);
  const int stretch = (count + kThreads - 1) / kThreads * kWarp;
  const int start = threadIdx.x / kWarp * stretch;
  Mass mine = mass_of(scores, filter, start, ::min(count, start + stretch), lane(), kWarp);
  const Mass drawn = view.draw(row, reduce_block(mine, Add()));
  Mass before = sum_before(mine);
  const Mass before_warp = __shfl_sync(kAllLanes, before, 0);
  if (drawn >= before && drawn - before < mine) chosen[0] = start, chosen[1] = drawn - before_warp;
  __syncthreads();
  int token = chosen[0] + threadIdx.x * part;
  const int last = ::min(::min(count, int(chosen[0]) + stretch), token + part);
  Mass left = chosen[1];
  mine = mass_of(scores, filter, token, last, 0, 1);
  before = sum_before(mine);
  if (left < before || left - before >= mine) return;
  for (left -= before; token + 1 < last && filter(scores[token]) <= left; ++token) left -= filter(scores[token]);
  view.tokens[row] = token;
}

__device__ void sample_row(const kernels::SampleView& view, int64_t row) {
  const int count = view.vocabulary;
  float* scores = view.scores + row * count;
  kernels::RowHealth health;
  Largest<float> top;
  const auto raise_top = [&](int token, float score) {
    if (score > top.value) top = {score, token};
  };
  const auto load = [&](int token) { return float2{view.logits[row][token], float(view.allows(row, token))}; };
  for_each_token(threadIdx.x, count, kThreads, load,
                 [&](int token, float2 own) { raise_top(token, scores[token] = health.meet(own.x, own.y != 0)); });
  health.has_nan = __syncthreads_or(health.has_nan) != 0;
  health.has_finite = __syncthreads_or(health.has_finite) != 0;
  if (view.history_length > 0) {
    for (int64_t i = threadIdx.x; i < view.history_length; i += kThreads) view.penalise(row, i);
    __syncthreads();
    top = {};
    for_each_token(
        threadIdx.x, count, kThreads, [&](int token) { return scores[token]; }, raise_top);
  }
  top = reduce_block(top, [](auto a, auto b) { return a.merge(a, b); });
  if (!health.allows_draw(top.value)) {
    if (threadIdx.x == 0) view.refuse(row, health);
    return;
  }
  const kernels::DrawSettings settings = view.settings_of(row);
  if (settings.temperature == 0) {
    if (threadIdx.x == 0) view.tokens[row] = top.index;
    return;
  }
  kernels::Filter filter{settings, top.value};
  if (settings.top_k > 0) filter.least_key = find_threshold(scores, count, settings.top_k, [](float) { return 1; });
  if (settings.top_p < 1) {
    const Mass total = reduce_block(mass_of(scores, filter, 0, count, threadIdx.x, kThreads), Add());
    filter.least_key = find_threshold(scores, count, settings.nucleus(total), filter);
  }
  filter.least_mass = settings.least_mass;
  draw_token(view, row, scores, filter);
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
