#include "llm/loading/architecture.hpp"

#include <cmath>
#include <numbers>

#include "core/fail.hpp"
#include "llm/loading/source.hpp"

namespace frit::llm {

const PartNames kGgufParts{.embedding = "token_embd",
                           .positions = "position_embd",
                           .final_norm = "output_norm",
                           .output = "output",
                           .layer_prefix = "blk",
                           .attention_norm = "attn_norm",
                           .q = "attn_q",
                           .k = "attn_k",
                           .v = "attn_v",
                           .qkv = "attn_qkv",
                           .q_norm = "attn_q_norm",
                           .k_norm = "attn_k_norm",
                           .attention_output = "attn_output",
                           .feed_forward_norm = "ffn_norm",
                           .gate = "ffn_gate",
                           .up = "ffn_up",
                           .down = "ffn_down",
                           .router = "ffn_gate_inp",
                           .expert_gate = "ffn_gate_exps",
                           .expert_up = "ffn_up_exps",
                           .expert_down = "ffn_down_exps"};

namespace {

using io::get;
using io::member;

struct Family {
  std::string_view name;
  Block block;
  const char* gguf_name;
  /// Converters reorder the rows of q and k for "interleaved".
  const char* gguf_rope_style = "half";
  bool head_norms = false;
};

constexpr std::array kFamilies{
    Family{"gpt2", Block::gpt2, "gpt2"},
    Family{"llama", Block::llama, "llama", "interleaved"},
    Family{"mistral", Block::llama, "llama", "interleaved"},
    Family{"mixtral", Block::llama, "llama", "interleaved"},
    Family{"qwen2", Block::llama, "qwen2"},
    Family{"qwen3", Block::llama, "qwen3", "half", true},
    Family{"qwen3_moe", Block::llama, "qwen3moe", "half", true},
};

const PartNames kLlamaParts{.embedding = "embed_tokens",
                            .final_norm = "norm",
                            .output = "lm_head",
                            .layer_prefix = "layers",
                            .attention_norm = "input_layernorm",
                            .q = "self_attn.q_proj",
                            .k = "self_attn.k_proj",
                            .v = "self_attn.v_proj",
                            .q_norm = "self_attn.q_norm",
                            .k_norm = "self_attn.k_norm",
                            .attention_output = "self_attn.o_proj",
                            .feed_forward_norm = "post_attention_layernorm",
                            .gate = "mlp.gate_proj",
                            .up = "mlp.up_proj",
                            .down = "mlp.down_proj",
                            .router = "mlp.gate",
                            .expert_gate = "mlp.experts.{}.gate_proj",
                            .expert_up = "mlp.experts.{}.up_proj",
                            .expert_down = "mlp.experts.{}.down_proj",
                            .optional_prefix = "model."};

const PartNames kGpt2Parts{.embedding = "wte",
                           .positions = "wpe",
                           .final_norm = "ln_f",
                           .output = "lm_head",
                           .layer_prefix = "h",
                           .attention_norm = "ln_1",
                           .qkv = "attn.c_attn",
                           .attention_output = "attn.c_proj",
                           .feed_forward_norm = "ln_2",
                           .up = "mlp.c_fc",
                           .down = "mlp.c_proj",
                           .optional_prefix = "transformer."};

constexpr double kUsualRopeBase = 10000;

int64_t size(const Json& settings, const std::string& key, std::optional<int64_t> fallback = {}) {
  constexpr int64_t kLargest = int64_t{1} << 28;
  const int64_t value = fallback ? get<int64_t>(settings, key, *fallback) : get<int64_t>(settings, key);
  require(value >= 1 && value <= kLargest, "{} is {}, expected 1 to {}", key, value, kLargest);
  return value;
}

/// Refuses a setting that would change the arithmetic, unless it is absent or has a value that the decoder assumes.
void assume(const Json& settings, const std::string& key, std::initializer_list<Json> values) {
  const Json& value = member(settings, key);
  if (value.is_null() || std::find(values.begin(), values.end(), value) != values.end()) return;
  fail(ErrorKind::value, "{} = {} is not supported", key, io::to_text(value));
}

Architecture named(const std::string& name) {
  std::string known;
  for (const Family& family : kFamilies) {
    known += fmt::format(" '{}'", family.name);
    if (family.name != name && family.gguf_name != name) continue;
    Architecture model;
    model.name = name;
    model.gguf_name = family.gguf_name;
    model.gguf_rope_style = family.gguf_rope_style;
    model.block = family.block;
    model.head_norms = family.head_norms;
    return model;
  }
  fail(ErrorKind::value, "architecture '{}' is not supported, only{}", name, known);
}

void read_rope_scaling(const Json& section, RopeScaling& scaling) {
  const auto type = get<std::string>(section, "rope_type", get<std::string>(section, "type", "default"));
  if (type == "default") return;
  require(type == "linear" || type == "llama3", "rotary scaling '{}' is not supported, only 'linear' and 'llama3'",
          type);
  scaling.factor = get<double>(section, "factor");
  if (type == "linear") return;
  scaling.original_context = static_cast<double>(size(section, "original_max_position_embeddings"));
  scaling.low_frequency_factor = get<double>(section, "low_freq_factor");
  scaling.high_frequency_factor = get<double>(section, "high_freq_factor");
  require(scaling.high_frequency_factor > scaling.low_frequency_factor,
          "high_freq_factor is not above low_freq_factor");
}

Architecture from_gguf(const Json& metadata) {
  Architecture model = named(get<std::string>(metadata, "general.architecture"));
  const auto key = [&](const char* suffix) { return model.name + "." + suffix; };
  model.layers = size(metadata, key("block_count"));
  model.width = size(metadata, key("embedding_length"));
  model.hidden = size(metadata, key("feed_forward_length"));
  model.heads = size(metadata, key("attention.head_count"));
  model.kv_heads = size(metadata, key("attention.head_count_kv"), model.heads);
  model.head_dim = size(metadata, key("attention.key_length"), model.width / model.heads);
  model.context = size(metadata, key("context_length"));
  model.eps = get<double>(
      metadata, key(model.block == Block::llama ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon"));
  model.rope_base = get<double>(metadata, key("rope.freq_base"), kUsualRopeBase);
  model.rope_width = size(metadata, key("rope.dimension_count"), model.head_dim);
  model.rope_style = model.gguf_rope_style;
  model.parts = kGgufParts;
  const auto scaling = get<std::string>(metadata, key("rope.scaling.type"), "linear");
  require(scaling == "none" || scaling == "linear", "rotary scaling '{}' is not supported", scaling);
  const auto factor =
      get<double>(metadata, key("rope.scaling.factor"), get<double>(metadata, key("rope.scale_linear"), 1));
  if (scaling == "linear" && factor != 0) model.rope_scaling.factor = factor;
  if (get<int64_t>(metadata, key("attention.sliding_window"), 0) > 0) {
    model.window = size(metadata, key("attention.sliding_window"));
  }
  if (get<int64_t>(metadata, key("expert_count"), 0) != 0) {
    model.experts = size(metadata, key("expert_count"));
    model.experts_per_token = size(metadata, key("expert_used_count"));
    model.hidden = size(metadata, key("expert_feed_forward_length"), model.hidden);
    assume(metadata, key("expert_shared_count"), {0});
  }
  return model;
}

void read_mixtral(const Json& config, Architecture& model) {
  model.experts = size(config, "num_local_experts");
  model.parts.router = "block_sparse_moe.gate";
  model.parts.expert_gate = "block_sparse_moe.experts.{}.w1";
  model.parts.expert_up = "block_sparse_moe.experts.{}.w3";
  model.parts.expert_down = "block_sparse_moe.experts.{}.w2";
}

void read_qwen3_experts(const Json& config, Architecture& model) {
  model.experts = size(config, member(config, "num_experts").is_null() ? "num_local_experts" : "num_experts");
  model.hidden = size(config, "moe_intermediate_size");
  model.renormalizes_gates = get<bool>(config, "norm_topk_prob", false);
  assume(config, "decoder_sparse_step", {1});
  require(io::get_list(config, "mlp_only_layers").empty(), "mlp_only_layers is not supported");
}

void read_llama(const Json& config, Architecture& model) {
  model.layers = size(config, "num_hidden_layers");
  model.width = size(config, "hidden_size");
  model.hidden = size(config, "intermediate_size");
  model.heads = size(config, "num_attention_heads");
  model.kv_heads = size(config, "num_key_value_heads", model.heads);
  model.head_dim = model.rope_width = size(config, "head_dim", model.width / model.heads);
  model.context = size(config, "max_position_embeddings");
  model.eps = get<double>(config, "rms_norm_eps", 1e-6);
  model.rope_base = get<double>(config, "rope_theta", kUsualRopeBase);
  for (const char* section : {"rope_scaling", "rope_parameters"}) {
    read_rope_scaling(member(config, section), model.rope_scaling);
    model.rope_base = get<double>(member(config, section), "rope_theta", model.rope_base);
  }
  model.rope_style = "half";
  model.tied = get<bool>(config, "tie_word_embeddings", false);
  model.parts = kLlamaParts;
  assume(config, "hidden_act", {"silu"});
  assume(config, "use_sliding_window", {false});
  assume(config, "partial_rotary_factor", {1.0});
  if ((model.name == "mistral" || model.name == "mixtral") && !member(config, "sliding_window").is_null())
    model.window = size(config, "sliding_window");
  if (model.name == "mixtral") read_mixtral(config, model);
  if (model.name == "qwen3_moe") read_qwen3_experts(config, model);
  if (model.experts > 0) model.experts_per_token = size(config, "num_experts_per_tok");
}

void read_gpt2(const Json& config, Architecture& model) {
  model.layers = size(config, "n_layer");
  model.width = size(config, "n_embd");
  model.hidden = size(config, "n_inner", 4 * model.width);
  model.heads = model.kv_heads = size(config, "n_head");
  model.head_dim = model.width / model.heads;
  model.context = size(config, "n_positions");
  model.eps = get<double>(config, "layer_norm_epsilon", 1e-5);
  model.tied = get<bool>(config, "tie_word_embeddings", true);
  model.transposed = true;
  model.parts = kGpt2Parts;
  assume(config, "activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  assume(config, "scale_attn_weights", {true});
  assume(config, "scale_attn_by_inverse_layer_idx", {false});
}

Architecture from_config(const Json& config) {
  Architecture model = named(get<std::string>(config, "model_type"));
  assume(member(config, "quantization_config"), "quant_method", {});
  model.block == Block::llama ? read_llama(config, model) : read_gpt2(config, model);
  return model;
}

}  // namespace

double Architecture::frequency(int64_t pair) const {
  return std::pow(rope_base, -2 * static_cast<double>(pair) / static_cast<double>(rope_width));
}

double Architecture::rope_divisor(int64_t pair) const {
  const auto [factor, original_context, low, high] = rope_scaling;
  if (original_context == 0) return factor;
  // By the turns that it made in the original context, a pair is slowed fully, not at all, or by a blend.
  const double turns = original_context * frequency(pair) / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return 1 / (kept + (1 - kept) / factor);
}

Architecture Architecture::read(Source& source) {
  Architecture model =
      source.gguf() != nullptr ? from_gguf(source.gguf()->header().metadata) : from_config(source.json("config.json"));
  require(model.heads % model.kv_heads == 0, "it has {} heads, expected a multiple of its {} key heads", model.heads,
          model.kv_heads);
  require(model.head_dim > 0, "it has {} heads, more than its width of {}", model.heads, model.width);
  require(model.experts_per_token <= model.experts, "it uses {} experts for each token, but has only {}",
          model.experts_per_token, model.experts);
  require(model.eps >= 0, "its norms' epsilon is {}, expected 0 or more", model.eps);
  if (model.block == Block::gpt2) {
    require(model.experts == 0, "it has experts, which this architecture cannot have");
    require(model.kv_heads == model.heads && model.heads * model.head_dim == model.width,
            "its width of {} does not divide into its {} heads", model.width, model.heads);
  } else {
    require(model.rope_scaling.factor > 0, "its rotary scaling factor is {}, expected a positive number",
            model.rope_scaling.factor);
    require(model.rope_base > 0, "its rotary base is {}, expected a positive number", model.rope_base);
    require(model.rope_width % 2 == 0 && model.rope_width <= model.head_dim,
            "its rotary width is {}, expected an even number up to the head's {}", model.rope_width, model.head_dim);
  }
  return model;
}

}  // namespace frit::llm
