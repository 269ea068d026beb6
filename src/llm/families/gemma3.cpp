// Gemma 3: norms on each head and on both sides of each block, and a window in five layers of six.
#include "llm/loading/gemma_blocks.hpp"

namespace frit::llm::families {
namespace {

/// GGUF has no key for it. llama.cpp knows the one size that departs from the head's by its number of layers.
double gemma3_score_scale(Settings& settings, const StandardDecoder& standard, int64_t width) {
  constexpr int64_t kLayersOf27b = 62;
  const int64_t assumed = standard.layers == kLayersOf27b ? width / standard.heads : standard.head_dim;
  return 1 / std::sqrt(settings.positive({"query_pre_attn_scalar", "", 256, assumed}));
}

void describe_gemma3(Settings& settings, Architecture& model) {
  // The older `rope_scaling` is for the layers that have no window.
  if (const Json scaling = settings.find({"rope_scaling"}); scaling.is_object()) {
    Json both = settings.find({"rope_parameters"});
    both.merge_patch({{"full_attention", scaling}});
    settings.replace("rope_parameters", both);
    settings.replace("rope_scaling", {});
  }
  StandardDefaults defaults = gemma_defaults(26);
  defaults.norms_add_one = true;
  const StandardDecoder standard(settings, model, defaults);
  scale_and_cap_as_gemma(settings, model);
  const Rope window_rope = read_window_rope(settings, model, standard.head_dim);
  const auto windows =
      standard.periodic_windows(4096, settings.is_gguf() ? 6 : settings.size({"sliding_window_pattern", "", 6}));
  const bool bias = standard.allows_bias("attention_bias");
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, bias, bias);
    standard.add_head_norms(i, attention);
    attention.scale = gemma3_score_scale(settings, standard, model.width);
    attention.window = windows[i];
    if (attention.window) attention.rope = window_rope;
    FeedForward feed_forward = standard.feed_forward(i);
    add_gemma_post_norms(standard, i, attention, feed_forward);
    model.layers.push_back({attention, feed_forward});
  }
}

}  // namespace

Family gemma3() {
  return {{{"gemma3_text", "gemma3", {"GemmaTokenizer"}}, {"gemma3", "gemma3", {"GemmaTokenizer"}, "gemma3_text"}},
          describe_gemma3};
}

}  // namespace frit::llm::families
