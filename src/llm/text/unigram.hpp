#pragma once

#include <array>
#include <optional>
#include <vector>

#include "llm/text/trie.hpp"
#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// Unigram: of all the ways to cut a word into tokens, the one with the highest sum of scores.
class Unigram {
 public:
  explicit Unigram(const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<Token>& ids) const;

 private:
  static constexpr Token kNone = -1;

  /// A run of characters that have no token becomes its bytes, or else one unknown token.
  void encode_unknown(std::string_view run, std::vector<Token>& ids) const;

  Trie tokens_;
  std::vector<double> scores_;
  std::optional<Token> unknown_;
  double unknown_score_ = 0;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace frit::llm
