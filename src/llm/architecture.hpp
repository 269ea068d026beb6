// A model as its family describes it: a list of layers made of shared blocks, and the table of their tensors.
#pragma once

#include <algorithm>
#include <functional>
#include <variant>

#include "llm/layers/attention.hpp"
#include "llm/layers/encoder.hpp"
#include "llm/layers/experts.hpp"
#include "llm/layers/latent_attention.hpp"
#include "llm/layers/recurrent.hpp"

namespace frit::llm {

/// A family's own function over the other blocks.
struct OwnBlock {
  std::function<void(const Pass&)> run;
  bool has_experts = false;
};

/// Each block normalises the residual stream, and adds its result to it.
struct Layer {
  StateSpec state() const {
    return std::visit([](const auto& block) { return block.state(); }, mixer);
  }

  /// Where it runs, but perhaps for its experts.
  Device device() const {
    return std::visit([](const auto& block) { return block.norm.scale.weight().device(); }, mixer);
  }

  /// It mixes tokens, and declares the state that it keeps of earlier ones.
  std::variant<Attention, LatentAttention, DeltaNet, GatedConvolution> mixer;
  /// It works on each token alone.
  std::variant<FeedForward, Experts, OwnBlock> feed_forward;
};

/// A reranker's classifier: `output(tanh(dense(x)))`, or without `dense` just `output(x)`.
struct ScoreHead {
  Module dense{};
  Module output{};
};

struct Architecture {
  /// Adds the embedding and the output matrix to the table. With `tied`, a file may leave out the second.
  void add_embedding(const char* folder_name, bool tied) {
    // The output matrix is the largest, so it is packed first, while there is the most room.
    const std::vector<Axis> shape{Axis::vocabulary(), width};
    output = tensors.add({}, {"lm_head", "output"}, shape, {.role = Role::output, .is_optional = tied});
    embedding = tensors.add({}, {folder_name, "token_embd"}, shape, {.role = Role::embedding});
  }

  bool has_experts() const {
    return std::ranges::any_of(layers, [](const Layer& layer) {
      const auto* own = std::get_if<OwnBlock>(&layer.feed_forward);
      return own != nullptr ? own->has_experts : std::holds_alternative<Experts>(layer.feed_forward);
    });
  }

  int64_t layer_count() const { return encoder ? std::ssize(encoder->layers) : std::ssize(layers); }

  int64_t width = 0;
  /// The most tokens that it was made for.
  int64_t context = 0;
  /// Contexts up to this length have rotary frequencies of their own, if it is not 0.
  int64_t short_context = 0;

  Module embedding;
  double embedding_scale = 1;
  /// Learned positions, if it has them.
  Module positions;
  /// From the tokens and their embeddings to `Pass::layer_inputs`, if it has those.
  std::function<Tensor(const Tensor& ids, const Tensor& x)> layer_inputs;
  std::vector<Layer> layers;
  Norm final_norm;
  Module output;
  /// Logits become `cap * tanh(logit / cap)`, unless it is 0.
  double logit_cap = 0;
  /// The file may lack the output matrix, but the embedding cannot then stand in for it.
  bool needs_output = false;

  /// It takes the place of the layers and the final norm.
  std::optional<Encoder> encoder;
  std::optional<ScoreHead> score_head;

  TensorTable tensors;
};

}  // namespace frit::llm
