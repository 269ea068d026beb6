// Rotary frequencies, with every scaling that transformers and llama.cpp share.
#pragma once

#include "llm/architecture.hpp"
#include "llm/loading/settings.hpp"

namespace frit::llm {

struct RopeTraits {
  double usual_base = 10000;
  /// transformers' default for `original_max_position_embeddings`, if that is not the context.
  Json usual_original_context{};
  /// The family follows `partial_rotary_factor`.
  bool may_be_partial = false;
  /// GGUF pairs neighbouring values of a head, where a folder pairs its two halves.
  bool gguf_interleaves = false;
  /// "yarn" is an earlier spelling of "longrope".
  bool yarn_means_longrope = false;
};

/// It adds the frequencies to the model's table, and lengthens its context as far as YaRN stretches it.
Rope read_rope(Settings& settings, Architecture& model, int64_t head_dim, const RopeTraits& traits);

}  // namespace frit::llm
