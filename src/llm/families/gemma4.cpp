// Gemma 4. Beyond Gemma 3, the layers without a window have wider heads, and may use their keys as values. The mixture
// has experts beside its feed-forward layer. The E sizes give each layer an embedding, and their later layers read the
// caches of earlier ones.
#include "core/fail.hpp"
#include "frit/ops.hpp"
#include "llm/loading/gemma_blocks.hpp"

namespace frit::llm::families {
namespace {

using Windows = std::vector<std::optional<int64_t>>;

/// What follows a layer's attention.
struct Gemma4Block {
  void operator()(const Pass& pass) const {
    const Tensor& x = pass.x;
    if (experts) {
      const Tensor dense = dense_norm(pass.project(feed_forward.hidden(pass), feed_forward.down));
      feed_forward.post_norm.add_to(x, experts_norm.add_to(dense, experts->mix(pass).expand_dims(1)));
    } else {
      feed_forward.run(pass);
    }
    if (input_gate) {
      const Tensor gate = linear(x, input_gate.weight(), {}, {.precision = kLayerPrecision});
      const Tensor gated = feed_forward.activation(gate, pass.layer_inputs.select(2, layer));
      input_norm.add_to(x, linear(gated, input_projection.weight(), {}, {.precision = kLayerPrecision}));
    }
    if (scale) multiply(x, scale.weight(), {.out = x});
  }

  int64_t layer;
  FeedForward feed_forward;
  Module scale;
  std::optional<Experts> experts{};
  Norm dense_norm{};
  Norm experts_norm{};
  Module input_gate{};
  Module input_projection{};
  Norm input_norm{};
};

void add_gemma4_experts(const StandardDecoder& standard, Settings& settings, Architecture& model, Gemma4Block& block) {
  const int64_t layer = block.layer;
  const int64_t count = settings.size({"num_experts", "expert_count"});
  Experts experts =
      standard.experts(layer, {.count = count,
                               .top_k = settings.size({"top_k_experts", "expert_used_count"}),
                               .hidden = settings.size({"moe_intermediate_size", "expert_feed_forward_length"}),
                               .block = "",
                               .router = "router.proj",
                               .norm = {{"pre_feedforward_layernorm_2", "pre_ffw_norm_2"}}});
  experts.router_norm = {model.tensors.add(layer, {"router.scale", "ffn_gate_inp.scale"}, {model.width},
                                           {.factor = 1 / std::sqrt(model.width), .has_whole_names = true}),
                         standard.eps};
  experts.routing.expert_scale = model.tensors.add(layer, {"router.per_expert_scale", "ffn_down_exps.scale"}, {count},
                                                   {.is_optional = settings.is_gguf(), .has_whole_names = true});
  block.experts = experts;
  block.dense_norm = standard.norm(layer, {"post_feedforward_layernorm_1", "post_ffw_norm_1"});
  block.experts_norm = standard.norm(layer, {"post_feedforward_layernorm_2", "post_ffw_norm_2"});
}

/// The sum of an embedding and a projection of the model's own.
void add_layer_embeddings(const StandardDecoder& standard, Architecture& model, int64_t dim) {
  const int64_t all = standard.layers * dim;
  const Module table = model.tensors.add({}, {"embed_tokens_per_layer", "per_layer_token_embd"},
                                         {Axis::vocabulary(Split::none), all}, {.is_token_table = true});
  const Module projection = model.tensors.add({}, {"per_layer_model_projection", "per_layer_model_proj"},
                                              {all, model.width}, {.is_multiplied = true});
  Norm norm = standard.norm({}, {"per_layer_projection_norm", "per_layer_proj_norm"}, dim);
  // The projection is to be divided by the root of the width, which changes nothing but the norm's epsilon.
  norm.eps *= static_cast<double>(model.width);
  model.layer_inputs = [=](const Tensor& ids, const Tensor& x) {
    const Shape shape{x.size(0), 1, all / dim, dim};
    const Tensor own = multiply(rows_of(table, ids).reshape(shape), std::sqrt(dim));
    const Tensor projected = linear(x, projection.weight(), {}, {.precision = kLayerPrecision}).reshape(shape);
    return multiply(add(own, norm(projected)), std::sqrt(0.5));
  };
}

/// The head's size and the number of key heads in the layers that have no window. config.json has two ways to say them.
std::pair<int64_t, int64_t> global_heads(Settings& settings, const StandardDecoder& standard, const Windows& windows) {
  const Json by_layer = settings.find({"per_layer_config"});
  if (!by_layer.is_null()) {
    Json global;
    for (const auto& [number, own] : by_layer.items()) {
      const auto layer = static_cast<size_t>(std::strtoull(number.c_str(), nullptr, 10));
      require(layer < windows.size() && !windows[layer] && own.is_object() && (global.is_null() || global == own) &&
                  own.size() == own.count("head_dim") + own.count("num_key_value_heads") &&
                  std::ssize(by_layer) == std::ranges::count(windows, std::optional<int64_t>()),
              "per_layer_config is supported only for the heads of all layers that have no window");
      global = own;
    }
    settings.replace("global_head_dim", io::member(global, "head_dim"));
    settings.replace("num_global_key_value_heads", io::member(global, "num_key_value_heads"));
    settings.replace("per_layer_config", {});
  } else if (settings.find({"attention_k_eq_v"}) != true) {
    settings.replace("num_global_key_value_heads", {});
  }
  const int64_t dim = settings.size({"global_head_dim", "attention.key_length", 512, standard.head_dim});
  settings.assume({.gguf = "attention.value_length", .otherwise = dim}, {dim});
  return {dim, settings.optional_size({"num_global_key_value_heads"}).value_or(standard.kv_heads)};
}

Attention gemma4_attention(const StandardDecoder& standard, Settings& settings, Architecture& model,
                           const Windows& windows, int64_t layer, int64_t first_borrower) {
  const bool bias = standard.allows_bias("attention_bias");
  Attention attention = standard.bare_attention(layer, bias);
  attention.window = windows[layer];
  attention.scale = 1;
  attention.v_norm = model.tensors.add_constant(std::vector<double>(standard.head_dim, 1));
  standard.add_queries(layer, attention, bias);
  if (layer < first_borrower) {
    standard.add_keys_and_values(layer, attention, bias);
    if (!attention.window && (settings.is_gguf() || settings.find({"attention_k_eq_v"}) == true))
      model.tensors.row_of(attention.v).options.is_optional = true;
  } else {
    for (int64_t earlier = 0; earlier < first_borrower; ++earlier) {
      if (windows[earlier] == attention.window) attention.borrowed_layer = earlier;
    }
    require(attention.borrowed_layer.has_value(), "layer {} has no earlier one of its type to share a cache with",
            layer);
    model.tensors.ignore(layer, {"self_attn.k_proj", "attn_k"});
    model.tensors.ignore(layer, {"self_attn.v_proj", "attn_v"});
    model.tensors.ignore(layer, {"self_attn.k_norm", "attn_k_norm"});
  }
  standard.add_head_norms(layer, attention);
  return attention;
}

Gemma4Block gemma4_block(const StandardDecoder& standard, Settings& settings, Architecture& model, int64_t layer,
                         int64_t input_dim) {
  Gemma4Block block{layer, standard.feed_forward(layer),
                    model.tensors.add(layer, {"layer_scalar", "layer_output_scale.weight"}, {1},
                                      {.is_optional = true, .has_whole_names = true})};
  if (settings.is_gguf() ? settings.optional_size({.gguf = "expert_count"}).has_value()
                         : settings.find({"enable_moe_block"}) == true)
    add_gemma4_experts(standard, settings, model, block);
  if (input_dim == 0) return block;
  block.input_gate = model.tensors.add(layer, {"per_layer_input_gate", "inp_gate"}, {input_dim, model.width});
  block.input_projection = model.tensors.add(layer, {"per_layer_projection", "proj"}, {model.width, input_dim});
  block.input_norm = standard.norm(layer, {"post_per_layer_input_norm", "post_norm"});
  return block;
}

void describe_gemma4(Settings& settings, Architecture& model) {
  if (settings.find({"rope_parameters"}).is_null())
    settings.replace("rope_parameters",
                     {{"full_attention", {{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}}}});
  StandardDefaults defaults = gemma_defaults(30);
  defaults.has_own_heads = true;
  const bool is_unified = settings.model_type() == "gemma4_unified_text";
  if (is_unified) defaults.context = 262144;
  StandardDecoder standard(settings, model, defaults);
  scale_and_cap_as_gemma(settings, model);
  const int64_t layers = standard.layers;
  Windows windows = standard.periodic_windows(is_unified ? 1024 : 512, 6);
  if (!settings.is_gguf()) windows.back().reset();  // transformers insists.
  std::vector<bool> slides(windows.size());
  std::transform(windows.begin(), windows.end(), slides.begin(), [](const auto& window) { return window.has_value(); });
  settings.write("attention.sliding_window_pattern", slides);

  const int64_t local_dim = standard.head_dim = settings.size({"head_dim", "attention.key_length_swa", 256});
  settings.assume({.gguf = "attention.value_length_swa", .otherwise = local_dim}, {local_dim});
  const auto [global_dim, global_kv_heads] = global_heads(settings, standard, windows);
  const Rope local_rope = read_window_rope(settings, model, local_dim);
  const Rope global_rope = read_rope(settings, model, global_dim, defaults.rope);
  settings.write("rope.dimension_count_swa", local_dim);
  const int64_t first_borrower =
      layers - settings.get<int64_t>({"num_kv_shared_layers", "attention.shared_kv_layers", 0, 0});
  const Setting input_size{"hidden_size_per_layer_input", "embedding_length_per_layer_input", is_unified ? 0 : 256, 0};
  const int64_t input_dim = settings.find(input_size) == 0 ? 0 : settings.size(input_size);
  if (input_dim > 0) add_layer_embeddings(standard, model, input_dim);
  settings.ignore({"expert_used_count", "expert_feed_forward_length"});

  std::vector<int64_t> kv_heads;
  std::vector<int64_t> hidden;
  for (int64_t i = 0; i < layers; ++i) {
    kv_heads.push_back(windows[i] ? standard.kv_heads : global_kv_heads);
    hidden.push_back(standard.hidden * (i >= first_borrower && settings.find({"use_double_wide_mlp"}) == true ? 2 : 1));
  }
  settings.write("attention.head_count_kv",
                 kv_heads = settings.gguf_layer_sizes("attention.head_count_kv", layers).value_or(kv_heads));
  settings.write("feed_forward_length",
                 hidden = settings.gguf_layer_sizes("feed_forward_length", layers).value_or(hidden));
  for (int64_t i = 0; i < layers; ++i) {
    standard.kv_heads = kv_heads[i];
    standard.hidden = std::max<int64_t>(hidden[i], 1);
    standard.head_dim = windows[i] ? local_dim : global_dim;
    standard.rope = windows[i] ? local_rope : global_rope;
    Attention attention = gemma4_attention(standard, settings, model, windows, i, first_borrower);
    Gemma4Block block = gemma4_block(standard, settings, model, i, input_dim);
    add_gemma_post_norms(standard, i, attention, block.feed_forward);
    model.layers.push_back({attention, OwnBlock{block, block.experts.has_value()}});
  }
}

}  // namespace

Family gemma4() {
  return {{{"gemma4_text", "gemma4"},
           {"gemma4_unified_text", "gemma4"},
           {"gemma4", "gemma4", {}, "gemma4_text"},
           {"gemma4_unified", "gemma4", {}, "gemma4_unified_text"}},
          describe_gemma4};
}

}  // namespace frit::llm::families
