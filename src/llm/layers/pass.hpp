// What the blocks of a layer work on.
#pragma once

#include "llm/loading/tensor_table.hpp"
#include "llm/ranks.hpp"

namespace frit::llm {

/// Of the products inside a layer. A GPU rounds their inputs to the dtype of dense weights, as transformers does.
inline constexpr const char* kLayerPrecision = "low";

/// One forward pass over some tokens. Activations are stored as f32, whatever the weights are.
struct Pass {
  /// Drops all but the last `count` tokens of each sequence.
  void keep_last(int64_t count);
  /// Adds a projection of `input` to the residual stream. Ranks that split the matrix's columns sum their results.
  void add_projection(const Tensor& input, const Module& matrix) const;

  const Ranks& ranks;
  /// The residual stream, [sequences, tokens, width].
  Tensor x;
  /// [sequences, tokens]. Padding has a negative position.
  Tensor positions;
  Tensor page_table;
  /// The most tokens that a sequence may reach.
  int64_t context;
};

/// What a mixer keeps of earlier tokens: for each of its paged caches, one token's [heads, dim] on this rank.
struct StateSpec {
  std::vector<Shape> paged;
};

/// An RMS norm, or a layer norm.
struct Norm {
  Tensor operator()(const Tensor& x) const;

  Module scale{};
  double eps = 0;
  bool subtracts_mean = false;
};

/// The names are those that `norm_gate_up` takes: "silu", "gelu" or "gelu_tanh".
struct Activation {
  /// `activation(x) * up`, or without `up` just the first. It overwrites `x`.
  Tensor operator()(const Tensor& x, const Tensor& up = {}) const;

  std::string name = "silu";
};

inline Tensor as_rows(const Tensor& x) { return x.reshape({x.size(0) * x.size(1), x.size(2)}); }

}  // namespace frit::llm
