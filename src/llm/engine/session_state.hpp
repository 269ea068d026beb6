#pragma once

#include <mutex>

#include "frit/session.hpp"
#include "frit/stream.hpp"
#include "llm/engine/decoder.hpp"

namespace frit {

/// Callers hold `mutex`. The cache may lag behind `tokens`, and catches up when logits are wanted.
struct SessionState {
  SessionState(Model shared_model, int64_t capacity, std::optional<DType> cache_dtype, Stream own_stream);

  /// Keeps the first `kept` tokens and adds `ids`, or fails and changes nothing.
  void replace_tail(int64_t kept, std::span<const Token> ids);
  /// Makes `logits` those that follow all of `tokens`.
  void catch_up(const Progress& progress);
  /// Catches up, and picks the next token.
  Token sample(const Sampling& sampling, const Progress& progress);
  /// For logits that are not finite: starts over with a cache of wider range, or fails.
  void widen_cache();

  /// Recursive, so that a progress callback may ask the session about itself.
  std::recursive_mutex mutex;
  Model model;
  int64_t context;
  Stream stream;
  llm::KvCache cache;
  std::vector<Token> tokens;
  int64_t cached = 0;
  /// Counts the changes that end a generation under way.
  uint64_t epoch = 0;

  /// [1, vocabulary], and how many tokens it follows.
  Tensor logits;
  int64_t logits_after = 0;
  /// One token's pass, captured when it is first needed, and its input.
  Tensor step_input;
  std::optional<Graph> step;
};

}  // namespace frit
