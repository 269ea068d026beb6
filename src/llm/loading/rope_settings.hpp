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
  /// transformers' default for `partial_rotary_factor`.
  double usual_share = 1;
  /// Where the settings differ by the type of layer, the one that these are for.
  std::string layer_type{};
  /// What a GGUF file means that does not say whether YaRN's ramp starts and ends at whole pairs.
  bool gguf_truncates = true;
  /// GGUF's `yarn_log_multiplier` is `mscale_all_dim` times this, in the families that have it.
  double log_multiplier_unit = 0;
};

/// It adds the frequencies to the model's table, and lengthens its context as far as YaRN stretches it.
Rope read_rope(Settings& settings, Architecture& model, int64_t head_dim, const RopeTraits& traits);
/// For Gemma's layers with a window, which have a base of their own and no scaling.
Rope read_window_rope(Settings& settings, Architecture& model, int64_t head_dim);

}  // namespace frit::llm
