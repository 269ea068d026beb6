#pragma once

#include <unordered_map>

#include "frit/sampling.hpp"

namespace frit::llm {

/// What an answer's settings do to the logits of single tokens, kept up as the answer grows.
class Penalties {
 public:
  struct Entry {
    Token token;
    float repetition = 1;
    float bias = 0;
    bool is_in_answer = false;
  };

  Penalties(const Sampling& sampling, std::span<const Token> prompt);

  bool counts_tokens() const { return repetition_ != 1 || presence_ != 0 || frequency_ != 0; }
  /// For each token of the answer.
  void count(Token token);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  Entry& entry_of(Token token);

  float repetition_;
  float presence_;
  float frequency_;
  std::vector<Entry> entries_;
  std::unordered_map<Token, size_t> places_;
};

}  // namespace frit::llm
