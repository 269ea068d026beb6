#include "llm/layers/recurrent.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

Shape convolution_state(const Module& taps) { return {taps.weight().size(1) - 1, taps.weight().size(0)}; }

/// `y` is [tokens, columns], and every rank has all of the matrix.
void add_whole_projection(Pass& pass, const Tensor& y, const Module& matrix, const Tensor& kept) {
  const Tensor rows = pass.keep(kept, y).expand_dims(1);
  linear_add(rows, matrix.weight(), pass.x, matrix.bias(), {.out = pass.x, .precision = kLayerPrecision});
}

}  // namespace

StateSpec DeltaNet::state() const {
  return {.recurrent = {convolution_state(taps), {rate.weight().size(0), head_norm.weight().size(0), key_dim}}};
}

void DeltaNet::run(Pass& pass, std::span<const Tensor> states, const Tensor& kept) const {
  const auto& [starts, from_slots, to_slots] = pass.places.runs;
  const Tensor x = as_rows(pass.x);
  const auto [unmixed, gates, decays, strengths] = norm.project_all(x, {qkv, gate, a, b});
  const Tensor mixed =
      causal_conv(unmixed, taps.weight(), states[0], starts, from_slots, to_slots, {.activation = "silu"});
  const int64_t keys = key_heads * key_dim;
  const Shape key_shape{x.size(0), key_heads, key_dim};
  const Shape value_shape{x.size(0), rate.weight().size(0), head_norm.weight().size(0)};
  const Tensor y =
      gated_delta_rule(mixed.slice(1, 0, keys).reshape(key_shape), mixed.slice(1, keys, 2 * keys).reshape(key_shape),
                       mixed.slice(1, 2 * keys, mixed.size(1)).reshape(value_shape), decays, strengths, rate.weight(),
                       a_bias.weight(), states[1], starts, from_slots, to_slots,
                       {.gate = gates.reshape(value_shape),
                        .norm_weight = head_norm.weight(),
                        .eps = norm.eps,
                        .head_order = head_order});
  add_whole_projection(pass, y.reshape({x.size(0), -1}), output, kept);
}

StateSpec GatedConvolution::state() const { return {.recurrent = {convolution_state(taps)}}; }

void GatedConvolution::run(Pass& pass, std::span<const Tensor> states, const Tensor& kept) const {
  const auto& [starts, from_slots, to_slots] = pass.places.runs;
  const Tensor parts = norm.project(as_rows(pass.x), input).reshape({pass.x.size(0), 3, -1});
  const Tensor y = causal_conv(multiply(parts.select(1, 0), parts.select(1, 2)), taps.weight(), states[0], starts,
                               from_slots, to_slots, {.bias = taps.bias()});
  add_whole_projection(pass, multiply(y, parts.select(1, 1), {.out = y}), output, kept);
}

}  // namespace frit::llm
