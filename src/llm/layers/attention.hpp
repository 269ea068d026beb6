#pragma once

#include "llm/layers/rope.hpp"

namespace frit::llm {

/// Causal attention, with grouped queries.
struct Attention {
  StateSpec state() const;
  /// Every token's key and value go into `caches`. If `kept` is given, only the tokens that it lists go on.
  void run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const;

  Norm norm;
  Module q{};
  Module k{};
  /// Without it, the values are the keys before their norm and rotation.
  Module v{};
  /// In place of all three, for equally many heads of each and no rotary embedding.
  Module qkv{};
  /// RMS norms of each head, with the `eps` of `norm`.
  Module q_norm{};
  Module k_norm{};
  Module v_norm{};
  Module output;
  int64_t head_dim;
  Rope rope{};
  /// How many keys a query sees, if not all.
  std::optional<int64_t> window{};
  /// Of the scores, if it is not one over the root of `head_dim`.
  std::optional<double> scale{};
  /// One more score for each head, which has no value.
  Module sinks{};
  /// Its sigmoid multiplies the heads' results.
  Module gate{};
  /// A query is multiplied by `1 + this * log(1 + floor(position / rope.original_context))`.
  double query_growth = 0;
  /// It has no keys or values, and reads those of this earlier layer.
  std::optional<int64_t> borrowed_layer{};
  Norm post_norm{};
};

}  // namespace frit::llm
