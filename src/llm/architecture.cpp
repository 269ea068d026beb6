#include "llm/architecture.hpp"

#include "core/fail.hpp"
#include "llm/source.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::member;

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
                           .attention_output = "attn_output",
                           .feed_forward_norm = "ffn_norm",
                           .gate = "ffn_gate",
                           .up = "ffn_up",
                           .down = "ffn_down"};

const PartNames kLlamaParts{.embedding = "embed_tokens",
                            .final_norm = "norm",
                            .output = "lm_head",
                            .layer_prefix = "layers",
                            .attention_norm = "input_layernorm",
                            .q = "self_attn.q_proj",
                            .k = "self_attn.k_proj",
                            .v = "self_attn.v_proj",
                            .attention_output = "self_attn.o_proj",
                            .feed_forward_norm = "post_attention_layernorm",
                            .gate = "mlp.gate_proj",
                            .up = "mlp.up_proj",
                            .down = "mlp.down_proj",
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
  require(name == "llama" || name == "gpt2", "architecture '{}' is not supported, only 'llama' and 'gpt2'", name);
  Architecture model;
  model.name = name;
  model.block = name == "llama" ? Block::llama : Block::gpt2;
  return model;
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
  model.rope_style = "interleaved";  // Converters reorder the rows of q and k for it.
  model.parts = kGgufParts;
  assume(metadata, key("rope.scaling.type"), {"none"});
  assume(metadata, key("rope.scale_linear"), {1.0});
  assume(metadata, key("expert_count"), {0});
  assume(metadata, "split.count", {0, 1});
  return model;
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
    assume(member(config, section), "rope_type", {"default"});
    assume(member(config, section), "type", {"default"});
    model.rope_base = get<double>(member(config, section), "rope_theta", model.rope_base);
  }
  model.rope_style = "half";
  model.tied = get<bool>(config, "tie_word_embeddings", false);
  model.parts = kLlamaParts;
  assume(config, "hidden_act", {"silu"});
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

Architecture Architecture::read(Source& source) {
  Architecture model =
      source.gguf() != nullptr ? from_gguf(source.gguf()->header().metadata) : from_config(source.json("config.json"));
  require(model.heads % model.kv_heads == 0, "it has {} heads, expected a multiple of its {} key heads", model.heads,
          model.kv_heads);
  require(model.head_dim > 0, "it has {} heads, more than its width of {}", model.heads, model.width);
  require(model.eps >= 0, "its norms' epsilon is {}, expected 0 or more", model.eps);
  if (model.block == Block::gpt2) {
    require(model.kv_heads == model.heads && model.heads * model.head_dim == model.width,
            "its width of {} does not divide into its {} heads", model.width, model.heads);
  } else {
    require(model.rope_base > 0, "its rotary base is {}, expected a positive number", model.rope_base);
    require(model.rope_width % 2 == 0 && model.rope_width <= model.head_dim,
            "its rotary width is {}, expected an even number up to the head's {}", model.rope_width, model.head_dim);
  }
  return model;
}

}  // namespace frit::llm
