#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// Rotary position embedding. Without frequencies, nothing rotates.
struct Rope {
  Module frequencies{};
  /// For a context of more than `short_context` tokens, if they are there.
  Module long_frequencies{};
  int64_t short_context = 0;
  /// It multiplies the rotated values.
  double magnitude = 1;
  std::string style = "interleaved";
};

/// Causal attention, with grouped queries.
struct Attention {
  StateSpec state() const;
  /// Every token's key and value go into `caches`. If `kept` is given, only the tokens that it lists go on.
  void run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const;

  Norm norm;
  Module q{};
  Module k{};
  Module v{};
  /// In place of those three, for equally many heads of each and no rotary embedding.
  Module qkv{};
  /// RMS norms of each head, with the `eps` of `norm`.
  Module q_norm{};
  Module k_norm{};
  Module output;
  int64_t head_dim;
  Rope rope{};
  /// How many keys a query sees, if not all.
  std::optional<int64_t> window{};
  /// Of the scores, if it is not one over the root of `head_dim`.
  std::optional<double> scale{};
};

}  // namespace frit::llm
