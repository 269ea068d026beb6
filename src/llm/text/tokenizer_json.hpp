#pragma once

#include <unordered_map>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// A tokenizer.json, read as the `tokenizers` package reads it. A type or key that is not known is refused.
class TokenizerJson {
 public:
  explicit TokenizerJson(io::Json file);

  std::optional<Token> find(const std::string& spelling) const;
  /// Makes an added token from its "content" and flags. A known spelling keeps its id and a new one gets the next,
  /// whatever id the files state.
  Token add(const io::Json& token);

  Vocabulary vocabulary;

 private:
  void read_byte_pairs(const io::Json& model);
  void read_word_pieces(const io::Json& model);
  void read_unigram(const io::Json& model);
  void read_tokens(const io::Json& model);

  std::unordered_map<std::string, Token> ids_;
  /// For the next added token that the model lacks.
  Token next_id_ = 0;
};

}  // namespace frit::llm
