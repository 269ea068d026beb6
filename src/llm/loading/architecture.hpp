// What sets one model apart from another. There is one decoder for them all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace frit::llm {

class Source;

enum class Block : uint8_t {
  /// RMS norms, rotary positions and a SiLU-gated feed-forward layer.
  llama,
  /// Layer norms, learned positions, one matrix for queries, keys and values, and a GELU feed-forward layer.
  gpt2,
};

/// A file's names for the parts, without ".weight" or ".bias". Those of a layer follow its prefix and number.
struct PartNames {
  std::string embedding;
  std::string positions{};
  std::string final_norm;
  std::string output;
  std::string layer_prefix;
  std::string attention_norm;
  std::string q{};
  std::string k{};
  std::string v{};
  std::string qkv{};
  std::string q_norm{};
  std::string k_norm{};
  std::string attention_output;
  std::string feed_forward_norm;
  std::string gate{};
  std::string up;
  std::string down;
  /// A mixture of experts has these in place of the last three. With "{}" in its name, each expert has its own tensor.
  std::string router{};
  std::string expert_gate{};
  std::string expert_up{};
  std::string expert_down{};
  /// Files differ in whether they put this before every name but the output's.
  std::string optional_prefix{};
};

extern const PartNames kGgufParts;

/// Slows the rotation of long waves by `factor`: of all of them, unless `original_context` says which are long.
struct RopeScaling {
  double factor = 1;
  double original_context = 0;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
};

struct Architecture {
  static Architecture read(Source& source);

  /// A rotary pair turns by its frequency over its divisor.
  double frequency(int64_t pair) const;
  double rope_divisor(int64_t pair) const;

  std::string name;
  /// What a GGUF file calls it, and how such a file pairs the rotary values.
  std::string gguf_name;
  std::string gguf_rope_style;
  Block block = Block::llama;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  /// 0 unless the feed-forward layers are mixtures of experts, each `hidden` wide.
  int64_t experts = 0;
  int64_t experts_per_token = 0;
  bool renormalizes_gates = true;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t context = 0;
  double eps = 0;
  double rope_base = 0;
  int64_t rope_width = 0;
  std::string rope_style;
  RopeScaling rope_scaling{};
  /// Each query and key head has an RMS norm.
  bool head_norms = false;
  /// How many keys a query sees, if not all.
  std::optional<int64_t> window{};
  /// Whether the embedding may stand in for a missing output matrix.
  bool tied = true;
  /// A layer's matrices are stored as [inputs, outputs].
  bool transposed = false;
  PartNames parts{};
};

}  // namespace frit::llm
