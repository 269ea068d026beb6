#pragma once

#include <mutex>
#include <variant>

#include "llm/text/added_tokens.hpp"
#include "llm/text/byte_pairs.hpp"
#include "llm/text/unigram.hpp"
#include "llm/text/word_pieces.hpp"

namespace frit {
namespace llm {
class GrammarCache;
}

struct TokenizerState {
  explicit TokenizerState(llm::Vocabulary read);

  /// Appends the tokens of valid UTF-8. No control token is parsed where it would touch one of the `literal` ranges,
  /// which are in order.
  void encode(std::string_view text, std::span<const llm::TextRange> literal, std::vector<Token>& ids) const;
  /// The bytes of a token. A model's table may be padded beyond its tokenizer's, and those ids have none.
  std::string_view piece(Token id) const;

  llm::Vocabulary vocabulary;
  std::vector<std::string> pieces;
  /// The added tokens that are matched before the normalizer, and those that are matched after it.
  llm::AddedTokens raw_tokens;
  llm::AddedTokens normalized_tokens;
  std::variant<llm::BytePairs, llm::WordPieces, llm::Unigram> model;

  /// Made by the first constraint on this tokenizer.
  mutable std::shared_ptr<llm::GrammarCache> grammars;
  mutable std::mutex grammars_mutex;
};

Tokenizer read_tokenizer(llm::Source& source);

}  // namespace frit
