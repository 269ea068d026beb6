// What Gemma 3 and Gemma 4 share.
#pragma once

#include <cmath>

#include "llm/loading/standard_decoder.hpp"

namespace frit::llm {

inline StandardDefaults gemma_defaults(int64_t layers) {
  return {.layers = layers,
          .width = 2304,
          .hidden = 9216,
          .heads = 8,
          .kv_heads = 4,
          .head_dim = 256,
          .context = 131072,
          .tied = true,
          .rope = {.usual_base = 1e6, .layer_type = "full_attention"},
          .activation = "gelu_tanh",
          .names = {.activation = "hidden_activation", .feed_forward_norm = {"pre_feedforward_layernorm", "ffn_norm"}}};
}

inline void scale_and_cap_as_gemma(Settings& settings, Architecture& model) {
  const Setting cap{"final_logit_softcapping", "final_logit_softcapping"};
  if (const Json given = settings.find(cap); !given.is_null() && given != 0) model.logit_cap = settings.positive(cap);
  model.embedding_scale = std::sqrt(model.width);
  // With "vision", only an image's tokens see later ones.
  settings.assume({"use_bidirectional_attention"}, {false, "vision"});
}

inline void add_gemma_post_norms(const StandardDecoder& standard, int64_t layer, Attention& attention,
                                 FeedForward& feed_forward) {
  attention.post_norm = standard.norm(layer, {"post_attention_layernorm", "post_attention_norm"});
  feed_forward.post_norm = standard.norm(layer, {"post_feedforward_layernorm", "post_ffw_norm"});
}

}  // namespace frit::llm
