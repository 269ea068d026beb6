// What the blocks of a layer work on.
#pragma once

#include "llm/loading/tensor_table.hpp"
#include "llm/ranks.hpp"

namespace frit::llm {

/// Of the products inside a layer. A GPU rounds their inputs to the dtype of dense weights, as transformers does.
inline constexpr const char* kLayerPrecision = "low";

/// Where a flat list of tokens stands in its sequences. First come single tokens, each of which attends alone, and then
/// the chunks of prompts, whose tokens read their keys together.
struct TokenPlaces {
  /// [tokens, 1]. Padding has a negative position.
  Tensor positions;
  /// [tokens, pages]
  Tensor page_table;
  int64_t singles;
  /// [chunks, pages], and where each chunk starts among the chunks' tokens, as `paged_attention` takes them.
  Tensor chunk_table{};
  Tensor chunk_starts{};
};

/// One forward pass over some tokens. Activations are stored as f32, whatever the weights are.
struct Pass {
  /// Drops all tokens but these, which are then single.
  void keep(const Tensor& rows);
  /// Adds a projection of `input` to the residual stream. Ranks that split the matrix's columns sum their results.
  void add_projection(const Tensor& input, const Module& matrix) const;
  /// [tokens, 1, ...row]. Layers that ask for the same get the same memory, or else a graph would keep that of each.
  Tensor scratch(std::string_view use, const Shape& row) const;

  const Ranks& ranks;
  /// The residual stream, [tokens, 1, width].
  Tensor x;
  TokenPlaces places;
  /// The most tokens that a sequence may reach.
  int64_t context;
  mutable std::vector<std::pair<std::string_view, Tensor>> scratches{};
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
