// Qwen3, dense and as a mixture of experts: the standard decoder, with an RMS norm of each query and key head.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

Attention qwen3_attention(const StandardDecoder& standard, int64_t layer, std::optional<int64_t> window) {
  const bool bias = standard.allows_bias("attention_bias");
  Attention attention = standard.attention(layer, bias, bias);
  standard.add_head_norms(layer, attention);
  attention.window = window;
  return attention;
}

void describe_qwen3_moe(Settings& settings, Architecture& model) {
  const StandardDecoder standard(settings, model,
                                 {.layers = 24, .width = 2048, .hidden = 6144, .kv_heads = 4, .context = 32768});
  const ExpertSettings experts{
      .count = settings.size({"num_local_experts", "expert_count", settings.find({"num_experts", "", 128})}),
      .top_k = settings.size({"num_experts_per_tok", "expert_used_count", 8}),
      .hidden = settings.size({"moe_intermediate_size", "expert_feed_forward_length", 768}),
      .renormalize = settings.get<bool>({"norm_topk_prob", "", false, true})};
  const int64_t sparse_step = settings.size({"decoder_sparse_step", "", 1, 1});
  const Json dense_layers = settings.find({"mlp_only_layers", "", {}, Json::array()});
  const bool slides = settings.is_gguf() || settings.find({"use_sliding_window"}) == true;
  const auto window =
      slides ? settings.optional_size({"sliding_window", "attention.sliding_window", 4096}) : std::nullopt;

  for (int64_t i = 0; i < standard.layers; ++i) {
    const Attention attention = qwen3_attention(standard, i, window);
    if ((i + 1) % sparse_step == 0 && std::count(dense_layers.begin(), dense_layers.end(), i) == 0) {
      model.layers.push_back({attention, standard.experts(i, experts)});
    } else {
      model.layers.push_back({attention, standard.feed_forward(i)});
    }
  }
}

void describe_qwen3(Settings& settings, Architecture& model) {
  if (settings.model_type() == "qwen3_moe") return describe_qwen3_moe(settings, model);
  const StandardDecoder standard(settings, model, {.hidden = 22016, .kv_heads = 32, .head_dim = 128, .context = 32768});
  const auto windows = standard.windows_in_upper_layers();
  for (int64_t i = 0; i < standard.layers; ++i) {
    model.layers.push_back({qwen3_attention(standard, i, windows[i]), standard.feed_forward(i)});
  }
}

}  // namespace

Family qwen3() {
  return {{{"qwen3", "qwen3", {"Qwen2Tokenizer"}}, {"qwen3_moe", "qwen3moe", {"Qwen2Tokenizer"}}}, describe_qwen3};
}

}  // namespace frit::llm::families
