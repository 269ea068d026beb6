#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// `down(activation(gate(h)) * up(h))`, or without a gate `down(activation(up(h)))`.
struct FeedForward {
  void run(const Pass& pass) const;

  Norm norm;
  Module gate{};
  Module up;
  Module down;
  Activation activation;
};

}  // namespace frit::llm
