#pragma once

#include "llm/layers/feed_forward.hpp"

namespace frit::llm {

/// A mixture of gated feed-forward experts, of which a router picks `top_k` for each token.
struct Experts {
  void run(const Pass& pass) const;
  /// The sum of the chosen experts, as [tokens, width]. With `residual`, it is added to that, and replaces `pass.x`.
  /// `logits` are the router's, if they are already known.
  Tensor mix(const Pass& pass, const Tensor& residual = {}, const Tensor& logits = {}) const;

  Norm norm;
  Module router;
  /// Each holds all of this rank's experts, as `grouped_matmul` takes them.
  Module gate;
  Module up;
  Module down;
  Activation activation;
  int64_t top_k;
  /// As `moe_route` has them.
  struct Routing {
    bool renormalize = true;
    std::string scoring = "softmax";
    Module bias{};
    Module expert_scale{};
    int64_t groups = 1;
    int64_t top_groups = 1;
    double scale = 1;
  } routing{};
  /// The router's own, if it has one.
  Norm router_norm{};
  /// [experts, outputs]
  Module gate_bias{};
  Module up_bias{};
  Module down_bias{};
  /// Every token also goes through this one, which is weighted by the sigmoid of `shared_gate` if that is there. The
  /// router then has no norm or bias of its own.
  std::optional<FeedForward> shared{};
  Module shared_gate{};
};

}  // namespace frit::llm
