#pragma once

#include "llm/layers/rope.hpp"

namespace frit::llm {

/// Multi-head latent attention (DeepSeek-AI, 2024). A token's cache is one latent vector and one rotary key, which all
/// heads share. The matrices that would expand those are applied to the queries and the results instead.
struct LatentAttention {
  StateSpec state() const;
  /// As `Attention::run`.
  void run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const;

  Norm norm;
  /// If it is there, the queries come from its normalised result.
  Module q_down{};
  Norm q_norm{};
  Module q{};
  /// It gives the latent vector, and then the rotary key.
  Module kv_down;
  Norm kv_norm;
  /// [heads, latent, plain_dim] and [heads, value_dim, latent], as `head_linear` takes them.
  Module k_up{};
  Module v_up{};
  Module output{};
  /// The two parts of a query's head.
  int64_t plain_dim;
  int64_t rotary_dim;
  Rope rope;
};

}  // namespace frit::llm
