#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// A mixture of gated feed-forward experts, of which a router picks `top_k` for each token.
struct Experts {
  void run(const Pass& pass) const;

  Norm norm;
  Module router;
  /// Each holds all of this rank's experts, as `grouped_matmul` takes them.
  Module gate;
  Module up;
  Module down;
  Activation activation;
  int64_t top_k;
  /// The chosen experts' weights are scaled to sum to 1.
  bool renormalize = true;
};

}  // namespace frit::llm
