#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// Byte-pair encoding, which starts from a word's bytes or, in SentencePiece's style, from its characters.
class BytePairs {
 public:
  explicit BytePairs(const Vocabulary& vocabulary);

  /// A byte that has no token becomes the unknown token. Without one it is left out, as the reference tokenizers do.
  void encode(std::string_view word, std::vector<Token>& ids) const;
  bool has_every_byte() const;

 private:
  static constexpr Token kNone = -1;

  struct Merge {
    int32_t rank;
    Token result;
  };

  static uint64_t pair_key(Token left, Token right) { return uint64_t(uint32_t(left)) << 32 | uint32_t(right); }
  const Merge* find_merge(Token left, Token right) const;

  Token find(std::string_view bytes) const;
  void add_listed_merges(const Vocabulary& vocabulary);
  void add_scored_merges(const Vocabulary& vocabulary);
  std::vector<Token> first_symbols(std::string_view word) const;

  bool byte_level_;
  bool whole_words_;
  bool fuses_unknown_;
  Token unknown_;
  /// Plain text must never merge into one of these.
  std::vector<bool> is_control_;
  std::unordered_map<std::string, Token> by_bytes_;
  std::array<Token, 256> byte_tokens_{};
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace frit::llm
