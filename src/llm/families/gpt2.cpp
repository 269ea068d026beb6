// GPT-2: layer norms, learned positions, one matrix for queries, keys and values, and a feed-forward layer with no
// gate.
#include <cmath>

#include "core/fail.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_gpt2(Settings& settings, Architecture& model) {
  const int64_t layers =
      read_layer_count(settings, {"n_layer", "block_count", settings.find({"num_hidden_layers", "", 12})});
  const int64_t width = settings.size({"n_embd", "embedding_length", settings.find({"hidden_size", "", 768})});
  const int64_t heads =
      settings.size({"n_head", "attention.head_count", settings.find({"num_attention_heads", "", 12})});
  const int64_t context =
      settings.size({"n_positions", "context_length", settings.find({"max_position_embeddings", "", 1024})});
  const Axis hidden{settings.size({"n_inner", "feed_forward_length", {}, 4 * width}), Split::hidden};
  const double eps = settings.positive({"layer_norm_epsilon", "attention.layer_norm_epsilon", 1e-5});
  const Activation activation = read_activation(settings, "activation_function", "gelu_tanh");
  const bool scales_by_dim = settings.get<bool>({"scale_attn_weights", "", true, true});
  const bool scales_by_layer = settings.get<bool>({"scale_attn_by_inverse_layer_idx", "", false, false});
  settings.assume({.gguf = "attention.head_count_kv", .otherwise = heads}, {heads});
  settings.assume({"add_cross_attention"}, {false});
  require(width % heads == 0, "its width of {} does not divide into its {} heads", width, heads);

  TensorTable& table = model.tensors;
  table.layer_prefix = "h";
  table.optional_prefix = "transformer.";
  table.buffers = {".attn.bias", ".attn.masked_bias"};
  const auto norm = [&](TensorTable::LayerIndex layer, TensorName name) {
    return Norm{table.add(layer, std::move(name), {width}, {.bias = true}), eps, /*subtracts_mean=*/true};
  };
  const auto matrix = [](Role role) { return TensorOptions{.role = role, .bias = true, .transposed = true}; };

  model.width = width;
  model.context = context;
  model.add_embedding("wte", settings.find({"tie_word_embeddings"}) != false);
  model.positions = table.add({}, {"wpe", "position_embd"}, {context, width}, {.role = Role::exact});
  model.final_norm = norm({}, {"ln_f", "output_norm"});
  const Axis by_head{width, Split::heads, heads};
  const int64_t head_dim = width / heads;
  for (int64_t i = 0; i < layers; ++i) {
    const Attention attention{
        .norm = norm(i, {"ln_1", "attn_norm"}),
        .qkv = table.add_joined(i, {"attn.c_attn", "attn_qkv"}, {by_head, by_head, by_head}, {width},
                                matrix(Role::very_sensitive)),
        .output = table.add(i, {"attn.c_proj", "attn_output"}, {width, by_head}, matrix(Role::ordinary)),
        .head_dim = head_dim,
        .scale = 1 / ((scales_by_dim ? std::sqrt(head_dim) : 1) * static_cast<double>(scales_by_layer ? i + 1 : 1))};
    const FeedForward feed_forward{
        .norm = norm(i, {"ln_2", "ffn_norm"}),
        .up = table.add(i, {"mlp.c_fc", "ffn_up"}, {hidden, width}, matrix(Role::ordinary)),
        .down = table.add(i, {"mlp.c_proj", "ffn_down"}, {width, hidden}, matrix(Role::sensitive)),
        .activation = activation};
    model.layers.push_back({attention, feed_forward});
  }
}

}  // namespace

Family gpt2() { return {{{"gpt2", "gpt2", {"GPT2Tokenizer"}}}, describe_gpt2}; }

}  // namespace frit::llm::families
