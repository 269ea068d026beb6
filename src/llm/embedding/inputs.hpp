// From the caller's texts to the tokens that an embedding model or a reranker reads.
#pragma once

#include "llm/model_state.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {

struct TokenizedInput {
  int64_t size() const { return std::ssize(ids); }

  std::vector<Token> ids;
  /// How many of the last tokens have the type of a second text.
  int64_t second_text = 0;
  /// How many of the first tokens pooling leaves out.
  int64_t unpooled = 0;
};

struct InputOptions {
  std::optional<std::string> prompt_name;
  std::optional<std::string> prompt;
  bool truncate;
};

/// Control tokens are parsed in the model's own prompts and templates, and never in what the caller gives.
std::vector<TokenizedInput> tokenize_texts(const Model& model, std::span<const EmbedInput> inputs,
                                           const InputOptions& options);
std::vector<TokenizedInput> tokenize_pairs(const Model& model, std::string_view query,
                                           std::span<const std::string> documents, const InputOptions& options);

/// In GGUF, the name of a reranker's template. It is not in Jinja, but has "{query}" and "{document}" in it.
inline constexpr const char* kRerankTemplate = "rerank";

/// That template, from the model's chat template and its default prompt.
std::string write_rerank_template(const TokenizerState& tokenizer, const EmbeddingSettings& settings);

}  // namespace frit::llm
