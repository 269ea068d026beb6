// SmolLM3: the standard decoder, with no rotary embedding in every fourth layer.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_smollm3(Settings& settings, Architecture& model) {
  const StandardDecoder standard(settings, model,
                                 {.layers = 36,
                                  .width = 2048,
                                  .heads = 16,
                                  .kv_heads = 4,
                                  .context = 32768,
                                  .tied = true,
                                  .rope = {.usual_base = 2e6, .gguf_interleaves = true}});
  // Despite the key's name, a 1 marks a layer that rotates.
  std::vector<bool> rotates =
      settings.layer_flags({"no_rope_layers", "attention.rope_pattern"}, standard.layers, {0, 1});
  if (rotates.empty()) {
    const int64_t interval = settings.size({"no_rope_layer_interval", "", 4, 4});
    for (int64_t i = 0; i < standard.layers; ++i) rotates.push_back((i + 1) % interval != 0);
  }
  std::vector<bool> slides;
  slides.reserve(rotates.size());
  for (const bool has_rope : rotates) slides.push_back(!has_rope && settings.find({"use_sliding_window"}) == true);
  const auto windows = standard.windows({}, settings.is_gguf() ? std::vector<bool>() : slides);

  const bool attention_bias = standard.allows_bias("attention_bias");
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, attention_bias, attention_bias);
    attention.window = windows[i];
    if (!rotates[i]) attention.rope = {};
    model.layers.push_back({attention, standard.feed_forward(i, standard.allows_bias("mlp_bias"))});
  }
}

}  // namespace

Family smollm3() { return {{{"smollm3", "smollm3"}}, describe_smollm3}; }

}  // namespace frit::llm::families
