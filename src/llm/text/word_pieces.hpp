#pragma once

#include <vector>

#include "llm/text/trie.hpp"
#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// WordPiece: the longest token that fits, again and again. If at some point none does, the whole word is unknown.
class WordPieces {
 public:
  explicit WordPieces(const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<Token>& ids) const;

 private:
  Trie starts_;
  /// Without their prefix.
  Trie continuations_;
  Token unknown_;
  int64_t longest_word_;
};

}  // namespace frit::llm
