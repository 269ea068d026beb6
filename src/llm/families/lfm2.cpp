// LFM2: a short gated convolution in most layers, and attention in the others.
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

/// config.json has the size from before an adjustment.
int64_t adjusted_hidden(Settings& settings, int64_t given) {
  int64_t hidden = settings.size({"block_ff_dim", "", given});
  if (settings.find({"block_auto_adjust_ff_dim"}) == false) return hidden;
  hidden = 2 * hidden / 3;
  const Setting multiplier{"block_ffn_dim_multiplier", "", 1};
  if (settings.find(multiplier).is_null()) return hidden;
  const double scaled = std::min<double>(settings.positive(multiplier) * static_cast<double>(hidden), 1 << 28);
  return round_up(static_cast<int64_t>(scaled), settings.size({"block_multiple_of", "", 256}));
}

/// GGUF marks a convolution by having no key heads.
std::vector<int64_t> key_heads_by_layer(Settings& settings, const StandardDecoder& standard) {
  constexpr const char* kKey = "attention.head_count_kv";
  std::vector<int64_t> counts(standard.layers, standard.kv_heads);
  if (settings.is_gguf()) return settings.gguf_layer_sizes(kKey, standard.layers).value_or(counts);
  const std::vector<bool> attends =
      settings.layer_flags({"layer_types", kKey}, standard.layers, {"conv", "full_attention"});
  const Json listed = settings.find({"full_attn_idxs"});
  for (int64_t i = 0; i < standard.layers; ++i) {
    if (attends.empty() ? !listed.is_null() && std::count(listed.begin(), listed.end(), i) == 0 : !attends[i])
      counts[i] = 0;
  }
  settings.write(kKey, counts);
  return counts;
}

GatedConvolution gated_convolution(const StandardDecoder& standard, Architecture& model, int64_t layer, int64_t taps) {
  const bool bias = standard.allows_bias("conv_bias");
  const int64_t width = model.width;
  return {.norm = standard.mixer_norm(layer),
          .input = model.tensors.add(layer, {"conv.in_proj", "shortconv.in_proj"}, {3 * width, width}, {.bias = bias}),
          .taps = model.tensors.add(layer, {"conv.conv", "shortconv.conv"}, {width, taps},
                                    {.role = Role::coefficients, .bias = bias}),
          .output = model.tensors.add(layer, {"conv.out_proj", "shortconv.out_proj"}, {width, width}, {.bias = bias})};
}

void describe_lfm2(Settings& settings, Architecture& model) {
  if (const Json tied = settings.find({"tie_embedding"}); !tied.is_null())
    settings.replace("tie_word_embeddings", tied);
  StandardDecoder standard(settings, model,
                           {.width = 2560,
                            .hidden = 12288,
                            .kv_heads = 8,
                            .context = 128000,
                            .eps = 1e-5,
                            .tied = true,
                            .rope = {.usual_base = 1e6},
                            .names = {.eps = "norm_eps",
                                      .final_norm = {"embedding_norm", "token_embd_norm"},
                                      .mixer_norm = {"operator_norm", "attn_norm"},
                                      .feed_forward_norm = {"ffn_norm", "ffn_norm"},
                                      .attention_output = "self_attn.out_proj",
                                      .head_norms = {"self_attn.q_layernorm", "self_attn.k_layernorm"},
                                      .gate_up_down = {"feed_forward.w1", "feed_forward.w3", "feed_forward.w2"}}});
  if (!settings.is_gguf())
    settings.write("feed_forward_length",
                   standard.hidden = std::max<int64_t>(adjusted_hidden(settings, standard.hidden), 1));
  const int64_t taps = settings.size({"conv_L_cache", "shortconv.l_cache", 3});
  const std::vector<int64_t> kv_heads = key_heads_by_layer(settings, standard);
  for (int64_t i = 0; i < standard.layers; ++i) {
    standard.kv_heads = kv_heads[i];
    if (kv_heads[i] == 0) {
      model.layers.push_back({gated_convolution(standard, model, i, taps), standard.feed_forward(i)});
      continue;
    }
    Attention attention = standard.attention(i, /*qkv_bias=*/false, /*output_bias=*/false);
    standard.add_head_norms(i, attention);
    model.layers.push_back({attention, standard.feed_forward(i)});
  }
}

}  // namespace

Family lfm2() { return {{{"lfm2", "lfm2"}}, describe_lfm2}; }

}  // namespace frit::llm::families
