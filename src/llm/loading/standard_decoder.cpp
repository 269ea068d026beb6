#include "llm/loading/standard_decoder.hpp"

#include "core/fail.hpp"
#include "frit/ops/elementwise.hpp"

namespace frit::llm {
namespace {

constexpr const char* kWindowPattern = "attention.sliding_window_pattern";

}  // namespace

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
    : settings_(settings), model_(model), defaults_(defaults) {
  layers = read_layer_count(settings, {"num_hidden_layers", "block_count", defaults.layers});
  const auto extra = settings.get<int64_t>({.gguf = "nextn_predict_layers", .otherwise = 0});
  require(extra < layers, "all of its {} layers only predict further tokens", layers);
  if (extra > 0) model.tensors.first_extra_layer = layers -= extra;
  model.width = settings.size({"hidden_size", "embedding_length", defaults.width});
  model.context = settings.size({"max_position_embeddings", "context_length", defaults.context});
  hidden = largest_size({"intermediate_size", "feed_forward_length", defaults.hidden, defaults.hidden});
  heads = settings.size({"num_attention_heads", "attention.head_count", defaults.heads});
  kv_heads = largest_size({"num_key_value_heads", "attention.head_count_kv", defaults.kv_heads, heads});
  eps = settings.positive({defaults.names.eps, "attention.layer_norm_rms_epsilon", defaults.eps});
  settings.ignore({"attention.layer_norm_epsilon"});
  activation = read_activation(settings, defaults.names.activation, defaults.activation);
  if (!defaults.has_own_heads) {
    head_dim = settings.size({"head_dim", "attention.key_length", defaults.head_dim, model.width / heads});
    settings.assume({.gguf = "attention.value_length", .otherwise = head_dim}, {head_dim});
    rope = read_rope(settings, model, head_dim, defaults.rope);
  }

  model.add_embedding("embed_tokens", settings.find({"tie_word_embeddings", "", defaults.tied}) != false);
  model.final_norm = norm({}, defaults.names.final_norm);
}

int64_t StandardDecoder::largest_size(const Setting& setting) const {
  const auto sizes = settings_.gguf_layer_sizes(setting.gguf, layers);
  return sizes ? std::max<int64_t>(std::ranges::max(*sizes), 1) : settings_.size(setting);
}

bool StandardDecoder::allows_bias(const char* config_key) const {
  return settings_.is_gguf() || settings_.find({config_key}) == true;
}

std::vector<std::optional<int64_t>> StandardDecoder::windows(const Json& usual_window,
                                                             std::vector<bool> usually_slides) const {
  const auto window = settings_.optional_size({"sliding_window", "attention.sliding_window", usual_window});
  std::vector<bool> slides =
      settings_.layer_flags({"layer_types", kWindowPattern}, layers, {"full_attention", "sliding_attention"});
  if (slides.empty()) slides = usually_slides.empty() ? std::vector(layers, true) : std::move(usually_slides);
  const bool all_slide = std::ranges::count(slides, true) == layers;
  settings_.write(kWindowPattern, window && !all_slide ? Json(slides) : Json());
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

std::vector<std::optional<int64_t>> StandardDecoder::periodic_windows(const Json& usual_window, int64_t period) const {
  std::vector<bool> slides;
  for (int64_t layer = 0; layer < layers; ++layer) slides.push_back((layer + 1) % period != 0);
  std::vector<std::optional<int64_t>> each = windows(usual_window, slides);
  for (int64_t layer = 0; layer < layers; ++layer) slides[layer] = each[layer].has_value();
  settings_.write(kWindowPattern, slides);
  return each;
}

Norm StandardDecoder::norm(TensorTable::LayerIndex layer, TensorName name, int64_t size) const {
  TensorOptions options;
  if (defaults_.norms_add_one)
    options.from_folder = [](const Tensor& scale) { return add(scale.astype(DType::f32), 1); };
  return {model_.tensors.add(layer, std::move(name), {size > 0 ? size : model_.width}, options), eps};
}

Attention StandardDecoder::bare_attention(int64_t layer, bool output_bias) const {
  require(kv_heads > 0 && heads % kv_heads == 0, "it has {} heads, expected a multiple of its {} key heads", heads,
          kv_heads);
  return {.norm = mixer_norm(layer),
          .output = model_.tensors.add(layer, {defaults_.names.attention_output, "attn_output"},
                                       {model_.width, query_axis()}, {.bias = output_bias}),
          .head_dim = head_dim,
          .rope = rope};
}

void StandardDecoder::add_head_norms(int64_t layer, Attention& attention) const {
  const auto& [q_name, k_name] = defaults_.names.head_norms;
  attention.q_norm = norm(layer, {q_name, "attn_q_norm"}, head_dim).scale;
  if (!attention.borrowed_layer) attention.k_norm = norm(layer, {k_name, "attn_k_norm"}, head_dim).scale;
}

TensorOptions StandardDecoder::rotated(bool bias) const {
  return {.bias = bias, .interleaved_rows = defaults_.rope.gguf_interleaves ? head_dim : 0};
}

void StandardDecoder::add_queries(int64_t layer, Attention& attention, bool bias) const {
  attention.q = model_.tensors.add(layer, {"self_attn.q_proj", "attn_q"}, {query_axis(), model_.width}, rotated(bias));
}

void StandardDecoder::add_keys_and_values(int64_t layer, Attention& attention, bool bias) const {
  attention.k = model_.tensors.add(layer, {"self_attn.k_proj", "attn_k"}, {kv_axis(), model_.width}, rotated(bias));
  attention.v = model_.tensors.add(layer, {"self_attn.v_proj", "attn_v"}, {kv_axis(), model_.width},
                                   {.role = Role::sensitive, .bias = bias});
}

Attention StandardDecoder::attention(int64_t layer, bool qkv_bias, bool output_bias) const {
  Attention block = bare_attention(layer, output_bias);
  add_queries(layer, block, qkv_bias);
  add_keys_and_values(layer, block, qkv_bias);
  return block;
}

FeedForward StandardDecoder::bare_feed_forward(int64_t layer, bool bias) const {
  return {.norm = norm(layer, defaults_.names.feed_forward_norm),
          .up = {},
          .down = model_.tensors.add(layer, {defaults_.names.gate_up_down[2], "ffn_down"},
                                     {model_.width, hidden_axis()}, {.role = Role::sensitive, .bias = bias}),
          .activation = activation};
}

FeedForward StandardDecoder::feed_forward(int64_t layer, bool bias) const {
  const auto& names = defaults_.names.gate_up_down;
  FeedForward block = bare_feed_forward(layer, bias);
  block.gate = model_.tensors.add(layer, {names[0], "ffn_gate"}, {hidden_axis(), model_.width}, {.bias = bias});
  block.up = model_.tensors.add(layer, {names[1], "ffn_up"}, {hidden_axis(), model_.width}, {.bias = bias});
  return block;
}

Experts StandardDecoder::experts(int64_t layer, const ExpertSettings& experts) const {
  require(experts.top_k <= experts.count, "it uses {} experts for each token, but has only {}", experts.top_k,
          experts.count);
  TensorTable& table = model_.tensors;
  const Axis each{experts.count, Split::experts};
  const Axis inner{experts.hidden, Split::expert_hidden};
  const int64_t width = model_.width;
  const std::string stem = (experts.block.empty() ? "" : experts.block + ".") + "experts.";
  const auto name = [&](int matrix) { return stem + "{}." + experts.gate_up_down[matrix]; };
  // A file may also have all experts in one tensor, with each one's gate above its up.
  const auto half = [&](int64_t which) {
    const auto change = [which, rows = inner.size](const Tensor& both) {
      return both.slice(1, which * rows, (which + 1) * rows);
    };
    return TensorOptions{
        .other_forms = {
            {stem + "gate_up_proj", "ffn_gate_up_exps.weight", {each.size, 2 * inner.size, width}, change}}};
  };
  const StoredForm stacked{stem + "down_proj", "", {each.size, width, inner.size}, std::identity()};
  return {
      .norm = norm(layer, experts.norm.value_or(defaults_.names.feed_forward_norm)),
      .router = table.add(layer, {experts.router.empty() ? experts.block + ".gate" : experts.router, "ffn_gate_inp"},
                          {experts.count, width}, {.role = Role::exact}),
      .gate = table.add(layer, {name(0), "ffn_gate_exps"}, {each, inner, width}, half(0)),
      .up = table.add(layer, {name(1), "ffn_up_exps"}, {each, inner, width}, half(1)),
      .down = table.add(layer, {name(2), "ffn_down_exps"}, {each, width, inner},
                        {.role = Role::sensitive, .other_forms = {stacked}}),
      .activation = activation,
      .top_k = experts.top_k,
      .routing = {.renormalize = experts.renormalize}};
}

FeedForward StandardDecoder::shared_expert(int64_t layer, const Experts& beside, const std::string& block,
                                           int64_t size) const {
  TensorTable& table = model_.tensors;
  const Axis inner{size, Split::hidden};
  return {.norm = beside.norm,
          .gate = table.add(layer, {block + ".gate_proj", "ffn_gate_shexp"}, {inner, model_.width}),
          .up = table.add(layer, {block + ".up_proj", "ffn_up_shexp"}, {inner, model_.width}),
          .down = table.add(layer, {block + ".down_proj", "ffn_down_shexp"}, {model_.width, inner},
                            {.role = Role::sensitive}),
          .activation = activation};
}

}  // namespace frit::llm
