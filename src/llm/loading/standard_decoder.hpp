// What most families share: RMS norms, rotary attention and a gated feed-forward layer, under transformers' usual
// names. A family takes these blocks, and changes what sets it apart.
#pragma once

#include "llm/loading/family.hpp"
#include "llm/loading/rope_settings.hpp"

namespace frit::llm {

/// The keys and tensors that some families name otherwise.
struct StandardNames {
  const char* eps = "rms_norm_eps";
  const char* activation = "hidden_act";
  TensorName final_norm{"norm", "output_norm"};
  TensorName mixer_norm{"input_layernorm", "attn_norm"};
  TensorName feed_forward_norm{"post_attention_layernorm", "ffn_norm"};
  const char* attention_output = "self_attn.o_proj";
  std::array<const char*, 2> head_norms{"self_attn.q_norm", "self_attn.k_norm"};
  std::array<const char*, 3> gate_up_down{"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"};
};

/// transformers' defaults for one family. Where one is null, it follows from the others.
struct StandardDefaults {
  int64_t layers = 32;
  int64_t width = 4096;
  int64_t hidden = 11008;
  int64_t heads = 32;
  Json kv_heads{};
  Json head_dim{};
  int64_t context = 2048;
  double eps = 1e-6;
  bool tied = false;
  RopeTraits rope{};
  const char* activation = "silu";
  /// A folder's norms multiply by one more than their weights.
  bool norms_add_one = false;
  /// The family sets `head_dim` and `rope` itself.
  bool has_own_heads = false;
  StandardNames names{};
};

struct ExpertSettings {
  int64_t count;
  int64_t top_k;
  int64_t hidden;
  bool renormalize = true;
  /// A folder's names for the block, and for each expert's three matrices.
  std::string block = "mlp";
  std::array<std::string, 3> gate_up_down{"gate_proj", "up_proj", "down_proj"};
  /// In place of the block's `gate`, and of the feed-forward layer's norm.
  std::string router{};
  std::optional<TensorName> norm{};
};

/// A number of layers. Each takes memory before the weights are seen, so there is a limit.
int64_t read_layer_count(Settings& settings, const Setting& setting);
/// From transformers' name for it. GGUF has no key for it, so a converted model must have `in_gguf`.
Activation read_activation(Settings& settings, const char* config_key, const std::string& in_gguf);

class StandardDecoder {
 public:
  /// It reads the sizes, and gives `model` everything but its layers.
  StandardDecoder(Settings& settings, Architecture& model, const StandardDefaults& defaults);

  /// Whether tensors may have biases, which config.json says with this key.
  bool allows_bias(const char* config_key) const;
  /// For each layer, the window that `layer_types` gives it, or failing that `usually_slides`. If that is empty, all
  /// do.
  std::vector<std::optional<int64_t>> windows(const Json& usual_window, std::vector<bool> usually_slides) const;
  /// The same where `use_sliding_window` switches them on, from the layer `max_window_layers`.
  std::vector<std::optional<int64_t>> windows_in_upper_layers() const;
  /// The same where, in GGUF too, all but the last of every `period` layers usually slide.
  std::vector<std::optional<int64_t>> periodic_windows(const Json& usual_window, int64_t period) const;

  // These add a block's tensors to the table.

  /// Over the model's width, unless a size is given.
  Norm norm(TensorTable::LayerIndex layer, TensorName name, int64_t size = 0) const;
  Norm mixer_norm(int64_t layer) const { return norm(layer, defaults_.names.mixer_norm); }
  /// Without its queries, keys and values.
  Attention bare_attention(int64_t layer, bool output_bias) const;
  Attention attention(int64_t layer, bool qkv_bias, bool output_bias) const;
  void add_queries(int64_t layer, Attention& attention, bool bias) const;
  void add_keys_and_values(int64_t layer, Attention& attention, bool bias) const;
  void add_head_norms(int64_t layer, Attention& attention) const;
  /// Without its gate and up projections.
  FeedForward bare_feed_forward(int64_t layer, bool bias) const;
  FeedForward feed_forward(int64_t layer, bool bias = false) const;
  Experts experts(int64_t layer, const ExpertSettings& experts) const;
  /// The one that every token goes through. `block` is a folder's name for it.
  FeedForward shared_expert(int64_t layer, const Experts& beside, const std::string& block, int64_t size) const;

  Axis query_axis() const { return {heads * head_dim, Split::heads, kv_heads}; }
  Axis kv_axis() const { return {kv_heads * head_dim, Split::heads, kv_heads}; }
  Axis hidden_axis() const { return {hidden, Split::hidden}; }

  int64_t layers;
  // These hold for the blocks that are made from now on. Of GGUF's lists of sizes, they start as the largest.
  int64_t hidden;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim = 0;
  double eps;
  Rope rope;
  Activation activation;

 private:
  int64_t largest_size(const Setting& setting) const;
  TensorOptions rotated(bool bias) const;

  Settings& settings_;
  Architecture& model_;
  StandardDefaults defaults_;
};

}  // namespace frit::llm
