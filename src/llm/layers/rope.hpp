#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// Rotary position embedding. Without frequencies, nothing rotates.
struct Rope {
  Tensor frequencies_for(const Pass& pass) const;
  /// Rotates `x` [tokens, 1, heads, dim] in place.
  Tensor rotate(const Pass& pass, const Tensor& x) const;

  Module frequencies{};
  /// For a context of more than `original_context` tokens, if they are there.
  Module long_frequencies{};
  /// What the model was made for before it was stretched, if it was.
  int64_t original_context = 0;
  /// It multiplies the rotated values.
  double magnitude = 1;
  /// YaRN's magnitude by `mscale_all_dim`, which latent attention puts on all of a query and a key.
  double whole_magnitude = 1;
  std::string style = "interleaved";
};

}  // namespace frit::llm
