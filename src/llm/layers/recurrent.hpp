// Mixers whose state has a fixed size. Their `run` is as `Attention::run`. Ranks do not split them.
#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// Gated DeltaNet (Yang et al., 2024), after a causal convolution of the queries, keys and values.
struct DeltaNet {
  StateSpec state() const;
  void run(Pass& pass, std::span<const Tensor> states, const Tensor& kept) const;

  Norm norm;
  Module qkv;
  Module gate;
  /// The rest are the arguments of `causal_conv` and `gated_delta_rule`.
  Module a;
  Module b;
  Module taps;
  Module rate;
  Module a_bias;
  Module head_norm;
  Module output;
  int64_t key_heads;
  int64_t key_dim;
  std::string head_order;
};

/// `output(c * convolution(b * x))`, where `input` gives b, c and x.
struct GatedConvolution {
  StateSpec state() const;
  void run(Pass& pass, std::span<const Tensor> states, const Tensor& kept) const;

  Norm norm;
  Module input;
  Module taps;
  Module output;
};

}  // namespace frit::llm
