#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// `down(activation(gate(h)) * up(h))`, or without a gate `down(activation(up(h)))`.
struct FeedForward {
  void run(const Pass& pass) const;
  /// What `down` is given.
  Tensor hidden(const Pass& pass) const;

  Norm norm;
  Module gate{};
  Module up;
  Module down;
  Activation activation;
  Norm post_norm{};
};

}  // namespace frit::llm
