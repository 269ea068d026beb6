// causal_conv. A task owns a tile of tokens and channels, whose weights it transposes so that each tap is a dense row.
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"
#include "kernels/recurrent.hpp"

namespace frit::cpu {
namespace {

constexpr int kConvChannels = 1024;
constexpr int kConvTokens = 32;

/// `weights` has room for a row of each tap, and one of zeros.
void convolve_tile(const kernels::Convolution& c, int first_token, int first_channel, float* weights) {
  const int count = std::min(kConvChannels, c.channels - first_channel);
  const auto weights_of = [&](int64_t tap) { return weights + tap * kConvChannels; };
  for (int tap = 0; tap < c.taps; ++tap) {
    for (int i = 0; i < count; ++i) weights_of(tap)[i] = c.weight.row(first_channel + i)[tap];
  }
  float* zeros = weights_of(c.taps);
  std::fill_n(zeros, count, 0.0F);
  for (int token = first_token; token < std::min(first_token + kConvTokens, c.runs.tokens); ++token) {
    const int run = c.runs.run_of(token);
    const int slot = c.runs.to_slot(token);
    float* y = c.y.row(token) + first_channel;
    const float* sums = c.bias != nullptr ? c.bias + first_channel : zeros;
    for (int tap = 0; tap < c.taps; ++tap, sums = y) {
      const float* row = c.input(run, token, tap);
      const float* x = row != nullptr ? row + first_channel : zeros;
      affine_row(x, count, 0, 1, weights_of(tap), sums, y);
      if (slot >= 0 && tap > 0) std::copy_n(x, count, c.states.row(slot, tap - 1) + first_channel);
    }
    const void* inputs[] = {y};
    if (c.has_silu) map_row(ops::Function::silu, DType::f32, inputs, count, y);
  }
}

bool plan_causal_conv(const ops::CausalConv& given, PlanBuilder& plan) {
  const std::optional<ops::CausalConv> op = kernels::staged(given, plan);
  if (!op) return false;
  const int64_t across = ceil_div(op->x.size(1), kConvChannels);
  const int64_t tiles = across * ceil_div(op->x.size(0), kConvTokens);
  const Workers workers(plan, std::min(tiles, op->x.elements() / kTaskElements),
                        (op->weight.size(1) + 1) * kConvChannels);
  plan.launch([=, call = *op](const Run& run) {
    const kernels::Convolution c = kernels::bind(run, call);
    for (int each = 0; each < c.runs.count; ++each) c.runs.check_length(each);
    parallel_for(tiles, workers.count(), [&](int64_t tile, int worker) {
      convolve_tile(c, static_cast<int>(tile / across * kConvTokens), static_cast<int>(tile % across * kConvChannels),
                    workers.scratch(run, worker));
    });
  });
  return true;
}

const Kernel<ops::CausalConv> causal_conv(kFloats, plan_causal_conv);

}  // namespace
}  // namespace frit::cpu
