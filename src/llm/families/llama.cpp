// Llama, which TinyLlama and SmolLM also are. Mistral adds a sliding window and Mixtral experts; GGUF calls all three
// "llama", and tells them apart by their keys.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

StandardDefaults llama_defaults(const std::string& model_type) {
  StandardDefaults defaults{.rope = {.gguf_interleaves = true}};
  if (model_type == "llama") return defaults;
  defaults.hidden = 14336;
  defaults.kv_heads = 8;
  defaults.context = 131072;
  if (model_type != "mixtral") return defaults;
  defaults.eps = 1e-5;
  defaults.rope.usual_base = 1e6;
  return defaults;
}

std::optional<ExpertSettings> mixtral_experts(Settings& settings, int64_t hidden) {
  if (!settings.is_gguf() && settings.model_type() != "mixtral") return std::nullopt;
  const auto count =
      settings.optional_size({"num_local_experts", "expert_count", settings.find({"num_experts", "", 8})});
  if (!count) return std::nullopt;
  return ExpertSettings{.count = *count,
                        .top_k = settings.size({"num_experts_per_tok", "expert_used_count", 2}),
                        .hidden = settings.size({.gguf = "expert_feed_forward_length", .otherwise = hidden}),
                        .block = "block_sparse_moe",
                        .gate_up_down = {"w1", "w3", "w2"}};
}

void describe_llama(Settings& settings, Architecture& model) {
  const std::string& type = settings.model_type();
  const StandardDecoder standard(settings, model, llama_defaults(type));
  const bool attention_bias = type == "llama" && standard.allows_bias("attention_bias");
  const bool mlp_bias = type == "llama" && standard.allows_bias("mlp_bias");
  const auto experts = mixtral_experts(settings, standard.hidden);

  std::vector<std::optional<int64_t>> windows(standard.layers);
  if (type == "mixtral") {
    std::ranges::fill(windows, settings.optional_size({"sliding_window", "attention.sliding_window"}));
  } else if (type != "llama" || settings.is_gguf()) {
    windows = standard.windows(4096, std::vector(standard.layers, true));
  }

  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, attention_bias, attention_bias);
    attention.window = windows[i];
    if (experts) {
      model.layers.push_back({attention, standard.experts(i, *experts)});
    } else {
      model.layers.push_back({attention, standard.feed_forward(i, mlp_bias)});
    }
  }
}

}  // namespace

Family llama() {
  const Family::TokenizerClass mistral{.is_forced = true, .has_regex_fix = true};
  return {{{"llama", "llama"},
           {"mistral", "llama", mistral},
           {"ministral", "llama", mistral},
           {"mixtral", "llama", {.is_forced = true}}},
          describe_llama};
}

}  // namespace frit::llm::families
