// Ministral 3: the standard decoder with YaRN, whose queries grow beyond the original context.
#include "core/fail.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_ministral3(Settings& settings, Architecture& model) {
  if (const Json older = settings.find({"rope_scaling"}); !older.empty()) {
    settings.replace("rope_parameters", older);
  } else if (settings.find({"rope_parameters"}).is_null()) {
    settings.replace("rope_parameters", {{"rope_type", "yarn"},
                                         {"rope_theta", 1e6},
                                         {"factor", 16},
                                         {"original_max_position_embeddings", 16384},
                                         {"mscale", 1},
                                         {"mscale_all_dim", 1},
                                         {"llama_4_scaling_beta", 0.1}});
  }
  const StandardDecoder standard(settings, model,
                                 {.layers = 34,
                                  .hidden = 14336,
                                  .kv_heads = 8,
                                  .head_dim = 128,
                                  .context = 262144,
                                  .eps = 1e-5,
                                  .rope = {.gguf_interleaves = true, .log_multiplier_unit = 1}});
  const auto growth =
      settings.get<double>({"rope_parameters.llama_4_scaling_beta", "attention.temperature_scale", {}, 0});
  settings.write("attention.temperature_scale", growth);
  require(growth == 0 || standard.rope.original_context > 0, "llama_4_scaling_beta is supported only with YaRN");
  const auto window = settings.optional_size({"sliding_window", "attention.sliding_window"});
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, /*qkv_bias=*/false, /*output_bias=*/false);
    attention.window = window;
    attention.query_growth = growth;
    model.layers.push_back({attention, standard.feed_forward(i)});
  }
}

}  // namespace

Family ministral3() {
  const Family::TokenizerClass tokenizer{.is_forced = true, .has_regex_fix = true};
  return {{{"ministral3", "mistral3", tokenizer}, {"mistral3", "mistral3", tokenizer, "mistral"}}, describe_ministral3};
}

}  // namespace frit::llm::families
