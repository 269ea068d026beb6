// causal_conv. A block owns a tile of tokens and channels, and a thread a few channels, whose weights it keeps in
// registers. The block first finds the row that each tap meets at each token. Neighbouring tokens share most of those,
// which so come from the first-level cache.
#include "cuda/runtime/launch.cuh"
#include "kernels/recurrent.hpp"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kEach = 4;
constexpr int kTileChannels = kEach * kThreads;
constexpr int kTileTokens = 8;

/// For up to `kTaps` taps. `height` is that of a tile, in tokens.
template <int kTaps>
__global__ __launch_bounds__(kThreads, 2) void convolve(const __grid_constant__ kernels::Convolution c, int height) {
  __shared__ const float* inputs[kTileTokens][kTaps];
  __shared__ int to_slots[kTileTokens];
  const unsigned across = (c.channels + kTileChannels - 1) / kTileChannels;
  const int first_channel = blockIdx.x % across * kTileChannels + threadIdx.x;
  const int first_token = blockIdx.x / across * height;
  const int tokens = ::min(height, c.runs.tokens - first_token);
  const auto channel = [&](int i) { return ::min(first_channel + i * kThreads, c.channels - 1); };
  trigger_next_launch();
  warm_up(c);
  for (int i = 0; i < kEach && first_token == 0; ++i) prefetch(c.weight.row(channel(i)));
  // In a decode step a token is a run. This guesses that the launch before leaves its slot as it is.
  const int64_t slot = first_token < c.runs.count ? PendingIndex(c.runs.from_slots, first_token).get() : -1;
  for (int i = 0; i < kEach * (c.taps - 1) && slot >= 0 && slot < c.runs.slots; ++i)
    prefetch(c.states.row(slot, i / kEach) + channel(i % kEach));
  grid_dependency_sync();
  if (blockIdx.x == gridDim.x - 1) {
    for (int run = threadIdx.x; run < c.runs.count; run += kThreads) c.runs.check_length(run);
  }
  if (tokens <= 0) return;

  float weights[kEach][kTaps];
  float biases[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    biases[i] = c.bias != nullptr ? c.bias[channel(i)] : 0;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) weights[i][tap] = tap < c.taps ? c.weight.row(channel(i))[tap] : 0;
  }
  if (const int t = threadIdx.x / kTaps, tap = threadIdx.x % kTaps; t < tokens) {
    const int token = first_token + t;
    inputs[t][tap] = tap < c.taps ? c.input(c.runs.run_of(token), token, tap) : nullptr;
  }
  if (const int t = kThreads - 1 - threadIdx.x; t < tokens) to_slots[t] = c.runs.to_slot(first_token + t);
  __syncthreads();

#pragma unroll 1
  for (int t = 0; t < tokens; ++t) {
    float x[kEach][kTaps];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const float* row = inputs[t][tap];
#pragma unroll
      for (int i = 0; i < kEach; ++i) x[i][tap] = row != nullptr ? __ldca(row + channel(i)) : 0;
    }
    float* y = c.y.row(first_token + t);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      float sum = biases[i];
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) sum = fmaf(weights[i][tap], x[i][tap], sum);
      if (first_channel + i * kThreads < c.channels) y[channel(i)] = c.has_silu ? __fdividef(sum, 1 + expf(-sum)) : sum;
    }
    if (to_slots[t] < 0) continue;
#pragma unroll
    for (int tap = 1; tap < kTaps; ++tap) {
      float* kept = c.states.row(to_slots[t], tap - 1);
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (tap < c.taps && first_channel + i * kThreads < c.channels) kept[channel(i)] = x[i][tap];
      }
    }
  }
}

bool plan_causal_conv(const ops::CausalConv& given, PlanBuilder& plan) {
  constexpr int kUsualTaps = 4;
  const std::optional<ops::CausalConv> op = kernels::staged(given, plan);
  if (!op) return false;
  const Gpu& gpu = Gpu::of(plan);
  const int64_t across = ceil_div(op->x.size(1), kTileChannels);
  const int height = std::clamp<int64_t>(across * op->x.size(0) / (4 * gpu.multiprocessors()), 1, kTileTokens);
  const int64_t blocks = across * ceil_div(op->x.size(0), height);
  if (blocks > kMaxBlocks) return false;
  const auto kernel = op->weight.size(1) <= kUsualTaps ? convolve<kUsualTaps> : convolve<ops::kMaxTaps>;
  const Grid grid{.blocks = blocks, .threads = kThreads, .may_be_padded = true};
  plan.launch([=, call = *op](const Run& run) { launch(run, kernel, grid, kernels::bind(run, call), height); });
  return true;
}

const Kernel<ops::CausalConv> causal_conv(kFloats, plan_causal_conv);

}  // namespace
}  // namespace frit::cuda
