// What most families share: RMS norms, rotary attention and a gated feed-forward layer, under transformers' usual
// names. A family takes these blocks, and changes what sets it apart.
#pragma once

#include "llm/loading/family.hpp"
#include "llm/loading/rope_settings.hpp"

namespace frit::llm {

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
};

struct ExpertSettings {
  int64_t count;
  int64_t top_k;
  int64_t hidden;
  bool renormalize = true;
  /// A folder's names for the block, and for each expert's three matrices.
  std::string block = "mlp";
  std::array<std::string, 3> gate_up_down{"gate_proj", "up_proj", "down_proj"};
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
  /// For each layer, the window that `layer_types` gives it, or failing that `usually_slides`.
  std::vector<std::optional<int64_t>> windows(const Json& usual_window, std::vector<bool> usually_slides) const;
  /// The same where `use_sliding_window` switches them on, from the layer `max_window_layers`.
  std::vector<std::optional<int64_t>> windows_in_upper_layers() const;

  // These add a block's tensors to the table.

  Norm norm(int64_t layer, TensorName name) const;
  /// Without its queries, keys and values.
  Attention bare_attention(int64_t layer, bool output_bias) const;
  Attention attention(int64_t layer, bool qkv_bias, bool output_bias) const;
  /// Without its gate and up projections.
  FeedForward bare_feed_forward(int64_t layer, bool bias) const;
  FeedForward feed_forward(int64_t layer, bool bias = false) const;
  Experts experts(int64_t layer, const ExpertSettings& experts) const;

  Axis query_axis() const { return {heads * head_dim, Split::heads, kv_heads}; }
  Axis kv_axis() const { return {kv_heads * head_dim, Split::heads, kv_heads}; }
  Axis hidden_axis() const { return {hidden, Split::hidden}; }

  int64_t layers;
  int64_t hidden;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;
  /// Of the norms that are made from now on.
  double eps;

 private:
  Settings& settings_;
  Architecture& model_;
  Activation activation_;
  Rope rope_;
  bool gguf_interleaves_;
};

}  // namespace frit::llm
