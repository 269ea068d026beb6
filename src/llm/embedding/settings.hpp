#pragma once

#include <map>

#include "frit/tokenizer.hpp"
#include "llm/embedding/pooling.hpp"

namespace frit::llm {

/// What a model's files say about embedding and reranking with it.
struct EmbeddingSettings {
  /// Their results are joined. Empty unless it is an embedding model.
  std::vector<Pooling> pooling{};
  bool pools_prompt = true;
  bool normalizes = false;

  /// A decoder's score is the logit of the first of these tokens, less that of the second if there is one.
  std::vector<Token> answers{};
  /// Whether a score is a probability.
  bool has_sigmoid = false;

  /// The most tokens in an input, if the model's context is not less.
  int64_t max_tokens = INT32_MAX;
  /// Truncating takes tokens from the start of a text, and not from its end.
  bool cuts_start = false;
  bool lowercases = false;
  std::map<std::string, std::string> prompts{};
  std::optional<std::string> default_prompt_name{};
  /// If inputs go through the chat template, its variables in JSON.
  std::optional<std::string> template_args{};

  /// The sentence-transformers files that all this was read from, in JSON. A converted file keeps them.
  std::string files{};
};

}  // namespace frit::llm
