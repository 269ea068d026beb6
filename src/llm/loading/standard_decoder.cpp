#include "llm/loading/standard_decoder.hpp"

#include "core/fail.hpp"

namespace frit::llm {

int64_t read_layer_count(Settings& settings, const Setting& setting) {
  constexpr int64_t kMaxLayers = 4096;
  const int64_t layers = settings.size(setting);
  require(layers <= kMaxLayers, "it has {} layers, expected at most {}", layers, kMaxLayers);
  return layers;
}

Activation read_activation(Settings& settings, const char* config_key, const std::string& in_gguf) {
  static const std::map<std::string, std::string> kNames{
      {"silu", "silu"},          {"swish", "silu"},          {"gelu", "gelu"},
      {"gelu_new", "gelu_tanh"}, {"gelu_fast", "gelu_tanh"}, {"gelu_pytorch_tanh", "gelu_tanh"}};
  if (settings.find({config_key}).is_null()) return {in_gguf};
  const auto given = settings.get<std::string>({config_key});
  const std::string setting = fmt::format("{} = \"{}\"", config_key, given);
  require(kNames.contains(given), "{} is not supported", setting);
  if (kNames.at(given) != in_gguf) settings.refuse_converting(setting);
  return {kNames.at(given)};
}

StandardDecoder::StandardDecoder(Settings& settings, Architecture& model, const StandardDefaults& defaults)
    : settings_(settings), model_(model), gguf_interleaves_(defaults.rope.gguf_interleaves) {
  layers = read_layer_count(settings, {"num_hidden_layers", "block_count", defaults.layers});
  model.width = settings.size({"hidden_size", "embedding_length", defaults.width});
  model.context = settings.size({"max_position_embeddings", "context_length", defaults.context});
  hidden = settings.size({"intermediate_size", "feed_forward_length", defaults.hidden});
  heads = settings.size({"num_attention_heads", "attention.head_count", defaults.heads});
  kv_heads = settings.size({"num_key_value_heads", "attention.head_count_kv", defaults.kv_heads, heads});
  require(heads % kv_heads == 0, "it has {} heads, expected a multiple of its {} key heads", heads, kv_heads);
  head_dim = settings.size({"head_dim", "attention.key_length", defaults.head_dim, model.width / heads});
  settings.assume({.gguf = "attention.value_length", .otherwise = head_dim}, {head_dim});
  eps = settings.positive({"rms_norm_eps", "attention.layer_norm_rms_epsilon", defaults.eps});
  settings.ignore({"attention.layer_norm_epsilon"});
  activation_ = read_activation(settings, "hidden_act", "silu");
  rope_ = read_rope(settings, model, head_dim, defaults.rope);

  model.add_embedding("embed_tokens", settings.find({"tie_word_embeddings", "", defaults.tied}) != false);
  model.final_norm = {model.tensors.add({}, {"norm", "output_norm"}, {model.width}), eps};
}

bool StandardDecoder::allows_bias(const char* config_key) const {
  return settings_.is_gguf() || settings_.find({config_key}) == true;
}

std::vector<std::optional<int64_t>> StandardDecoder::windows(const Json& usual_window,
                                                             std::vector<bool> usually_slides) const {
  constexpr const char* kPattern = "attention.sliding_window_pattern";
  const auto window = settings_.optional_size({"sliding_window", "attention.sliding_window", usual_window});
  std::vector<bool> slides =
      settings_.layer_flags({"layer_types", kPattern}, layers, {"full_attention", "sliding_attention"});
  if (slides.empty()) slides = settings_.is_gguf() ? std::vector(layers, true) : std::move(usually_slides);
  const bool all_slide = std::ranges::count(slides, true) == layers;
  settings_.write(kPattern, window && !all_slide ? Json(slides) : Json());
  std::vector<std::optional<int64_t>> each;
  each.reserve(slides.size());
  for (const bool has_window : slides) each.push_back(has_window ? window : std::nullopt);
  return each;
}

std::vector<std::optional<int64_t>> StandardDecoder::windows_in_upper_layers() const {
  if (settings_.is_gguf()) return windows({}, {});
  if (settings_.find({"use_sliding_window"}) != true) return std::vector<std::optional<int64_t>>(layers);
  const auto first = settings_.get<int64_t>({"max_window_layers", "", 28});
  std::vector<bool> slides;
  for (int64_t layer = 0; layer < layers; ++layer) slides.push_back(layer >= first);
  return windows(4096, slides);
}

Norm StandardDecoder::norm(int64_t layer, TensorName name) const {
  return {model_.tensors.add(layer, std::move(name), {model_.width}), eps};
}

Attention StandardDecoder::bare_attention(int64_t layer, bool output_bias) const {
  return {.norm = norm(layer, {"input_layernorm", "attn_norm"}),
          .output = model_.tensors.add(layer, {"self_attn.o_proj", "attn_output"}, {model_.width, query_axis()},
                                       {.bias = output_bias}),
          .head_dim = head_dim,
          .rope = rope_};
}

Attention StandardDecoder::attention(int64_t layer, bool qkv_bias, bool output_bias) const {
  TensorTable& table = model_.tensors;
  const TensorOptions rotated{.bias = qkv_bias, .interleaved_rows = gguf_interleaves_ ? head_dim : 0};
  Attention block = bare_attention(layer, output_bias);
  block.q = table.add(layer, {"self_attn.q_proj", "attn_q"}, {query_axis(), model_.width}, rotated);
  block.k = table.add(layer, {"self_attn.k_proj", "attn_k"}, {kv_axis(), model_.width}, rotated);
  block.v = table.add(layer, {"self_attn.v_proj", "attn_v"}, {kv_axis(), model_.width},
                      {.role = Role::sensitive, .bias = qkv_bias});
  return block;
}

FeedForward StandardDecoder::bare_feed_forward(int64_t layer, bool bias) const {
  return {.norm = norm(layer, {"post_attention_layernorm", "ffn_norm"}),
          .up = {},
          .down = model_.tensors.add(layer, {"mlp.down_proj", "ffn_down"}, {model_.width, hidden_axis()},
                                     {.role = Role::sensitive, .bias = bias}),
          .activation = activation_};
}

FeedForward StandardDecoder::feed_forward(int64_t layer, bool bias) const {
  FeedForward block = bare_feed_forward(layer, bias);
  block.gate = model_.tensors.add(layer, {"mlp.gate_proj", "ffn_gate"}, {hidden_axis(), model_.width}, {.bias = bias});
  block.up = model_.tensors.add(layer, {"mlp.up_proj", "ffn_up"}, {hidden_axis(), model_.width}, {.bias = bias});
  return block;
}

Experts StandardDecoder::experts(int64_t layer, const ExpertSettings& experts) const {
  require(experts.top_k <= experts.count, "it uses {} experts for each token, but has only {}", experts.top_k,
          experts.count);
  TensorTable& table = model_.tensors;
  const Axis each{experts.count, Split::experts};
  const Axis inner{experts.hidden, Split::expert_hidden};
  const int64_t width = model_.width;
  const auto name = [&](int matrix) { return experts.block + ".experts.{}." + experts.gate_up_down[matrix]; };
  return {.norm = norm(layer, {"post_attention_layernorm", "ffn_norm"}),
          .router = table.add(layer, {experts.block + ".gate", "ffn_gate_inp"}, {experts.count, width},
                              {.role = Role::exact}),
          .gate = table.add(layer, {name(0), "ffn_gate_exps"}, {each, inner, width}),
          .up = table.add(layer, {name(1), "ffn_up_exps"}, {each, inner, width}),
          .down = table.add(layer, {name(2), "ffn_down_exps"}, {each, width, inner}, {.role = Role::sensitive}),
          .activation = activation_,
          .top_k = experts.top_k,
          .renormalize = experts.renormalize};
}

}  // namespace frit::llm
