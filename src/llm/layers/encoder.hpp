// An encoder: attention in both directions, and no state between passes.
#pragma once

#include "llm/layers/pass.hpp"

namespace frit::llm {

/// Texts of one length, which follow each other in a flat list of tokens.
struct TextGroup {
  /// Their part of `rows` [tokens, width], as a view [texts, length, width].
  Tensor of(const Tensor& rows) const {
    return rows.slice(0, first_token, first_token + texts * length).reshape({texts, length, rows.size(1)});
  }

  int64_t first_token;
  int64_t texts;
  int64_t length;
};

/// Each block adds its result to the residual stream, and then normalises the sum.
struct EncoderLayer {
  Module q;
  Module k;
  Module v;
  Module output;
  Norm attention_norm;
  Module up;
  Module down;
  Norm feed_forward_norm;
};

struct Encoder {
  /// From the sums of the embeddings to the last hidden states, both [tokens, width]. A text attends only to itself.
  Tensor run(const Tensor& embedded, std::span<const TextGroup> groups) const;

  /// The embedding that tells the first text of a pair from the second.
  Module token_types{};
  Norm embedding_norm{};
  std::vector<EncoderLayer> layers{};
  int64_t heads = 0;
  Activation activation{};
};

}  // namespace frit::llm
