// A model as its family describes it: a list of layers made of shared blocks, and the table of their tensors.
#pragma once

#include <algorithm>
#include <variant>

#include "llm/layers/attention.hpp"
#include "llm/layers/encoder.hpp"
#include "llm/layers/experts.hpp"
#include "llm/layers/feed_forward.hpp"

namespace frit::llm {

/// Each block normalises the residual stream, and adds its result to it.
struct Layer {
  /// It mixes tokens, and declares the state that it keeps of earlier ones.
  std::variant<Attention> mixer;
  /// It works on each token alone.
  std::variant<FeedForward, Experts> feed_forward;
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
    return std::ranges::any_of(layers,
                               [](const Layer& layer) { return std::holds_alternative<Experts>(layer.feed_forward); });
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
  std::vector<Layer> layers;
  Norm final_norm;
  Module output;
  /// The file may lack the output matrix, but the embedding cannot then stand in for it.
  bool needs_output = false;

  /// It takes the place of the layers and the final norm.
  std::optional<Encoder> encoder;
  std::optional<ScoreHead> score_head;

  TensorTable tensors;
};

}  // namespace frit::llm
