#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "frit/tokenizer.hpp"

namespace frit::llm {

/// The bytes that a token of a byte-level vocabulary stands for. Such a vocabulary spells each byte as a printable
/// character. None if `spelling` has any other character.
std::optional<std::string> unspell(std::string_view spelling);

/// Byte-level BPE. Tokens are given in their spelling, and merges after all tokens, best first.
class BytePairs {
 public:
  /// With `whole_words`, a word that is itself a token is not built up by merges.
  explicit BytePairs(bool whole_words = false) : whole_words_(whole_words) { byte_tokens_.fill(kNone); }

  void add_token(std::string_view spelling, Token id);
  void add_merge(std::string_view left, std::string_view right);
  /// A merge written as "left right".
  void add_merge(std::string_view pair);

  /// A byte that the vocabulary lacks is left out, as the reference tokenizers do.
  void encode(std::string_view word, std::vector<Token>& ids) const;

 private:
  static constexpr Token kNone = -1;

  struct Merge {
    int32_t rank;
    Token result;
  };

  static uint64_t pair_key(Token left, Token right) { return uint64_t(uint32_t(left)) << 32 | uint32_t(right); }
  const Merge* find_merge(Token left, Token right) const;

  bool whole_words_;
  std::unordered_map<std::string, Token> by_bytes_;
  std::array<Token, 256> byte_tokens_{};
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t next_rank_ = 0;
};

}  // namespace frit::llm
