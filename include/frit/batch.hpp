#pragma once

#include "frit/session.hpp"

namespace frit {

struct BatchState;

/// Several sequences in one paged cache. A step adds a token to each of them, and reads the weights once for all.
/// It has a stream of its own, and calls from several threads take turns.
class FRIT_API Batch {
 public:
  /// Each of the `sequences` has room for `options.context` tokens.
  Batch(const Model& model, int64_t sequences, const SessionOptions& options = {});

  /// Adds tokens to one sequence, and gives the f32 logits [vocabulary] after the last.
  Tensor append(int64_t sequence, std::span<const Token> ids, const Progress& progress = {});
  /// Adds `ids[i]` to `sequences[i]`, and gives the logits after each, as f32 [ids.size(), vocabulary].
  Tensor step(std::span<const int64_t> sequences, std::span<const Token> ids);
  /// Takes back the sequence's last `count` tokens.
  void rewind(int64_t sequence, int64_t count);

  int64_t length(int64_t sequence) const;
  int64_t context() const;
  size_t cache_bytes() const;

 private:
  std::shared_ptr<BatchState> state_;
};

}  // namespace frit
