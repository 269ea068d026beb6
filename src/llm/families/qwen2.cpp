// Qwen2 and Qwen2.5: the standard decoder, with biases on the queries, keys and values.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_qwen2(Settings& settings, Architecture& model) {
  const StandardDecoder standard(settings, model, {.hidden = 22016, .kv_heads = 32, .context = 32768});
  const auto windows = standard.windows_in_upper_layers();
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, /*qkv_bias=*/true, /*output_bias=*/settings.is_gguf());
    attention.window = windows[i];
    model.layers.push_back({attention, standard.feed_forward(i)});
  }
}

}  // namespace

Family qwen2() { return {{{"qwen2", "qwen2", {.name = "Qwen2Tokenizer", .is_forced = true}}}, describe_qwen2}; }

}  // namespace frit::llm::families
