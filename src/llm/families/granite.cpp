// Granite: the standard decoder, with multipliers on the embedding, the attention scores, each block's result and the
// logits.
#include <cmath>

#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_granite(Settings& settings, Architecture& model) {
  StandardDecoder standard(settings, model, {.rope = {.gguf_interleaves = true}});
  const double embedding = settings.positive({"embedding_multiplier", "embedding_scale", 1, 1});
  const double residual = settings.positive({"residual_multiplier", "residual_scale", 1, 1});
  const double scores =
      settings.positive({"attention_multiplier", "attention.scale", 1, 1 / std::sqrt(standard.head_dim)});
  const double logits_divisor = settings.positive({"logits_scaling", "logit_scale", 1});
  const bool rotates = settings.get<bool>({.gguf = "rope.scaling.finetuned", .otherwise = true});

  // The residual stream is kept divided by its multiplier, so that blocks add to it as in any other model. An RMS norm
  // sees no difference, once its epsilon is scaled to match.
  model.embedding_scale = embedding / residual;
  model.final_norm.eps = standard.eps /= residual * residual;
  model.tensors.row_of(model.final_norm.scale).options.factor = 1 / logits_divisor;

  const bool attention_bias = standard.allows_bias("attention_bias");
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, attention_bias, attention_bias);
    attention.scale = scores;
    if (!rotates) attention.rope = {};
    model.layers.push_back({attention, standard.feed_forward(i, standard.allows_bias("mlp_bias"))});
  }
}

}  // namespace

Family granite() { return {{{"granite", "granite", {.is_forced = true}}}, describe_granite}; }

}  // namespace frit::llm::families
