#pragma once

#include <unordered_map>

#include "frit/tokenizer.hpp"

namespace frit::llm {

/// Guesses that a text goes on as it did the last time that it had its last few tokens.
class Lookup {
 public:
  /// Up to `count` tokens. Each call's `tokens` start with those of the call before.
  std::vector<Token> guess(std::span<const Token> tokens, int64_t count);

 private:
  /// From the hash of a run of tokens to the place after its latest occurrence. A collision is only a poor guess.
  std::unordered_map<uint64_t, int32_t> followers_;
  int32_t indexed_ = 0;
};

}  // namespace frit::llm
