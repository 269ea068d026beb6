#pragma once

#include "frit/session.hpp"
#include "llm/engine/scheduler.hpp"

namespace frit {

/// Callers hold `mutex`. The cache may lag behind the tokens, and catches up when logits are wanted.
struct SessionState {
  SessionState(const Model& model, const SessionOptions& options);

  /// Ends any generation, keeps the first `kept` tokens and adds `ids`. Or it fails, and changes nothing.
  void replace_tail(int64_t kept, std::span<const Token> ids);
  /// The logits [1, vocabulary] that follow all of the tokens. The runner's stream is current.
  const Tensor& catch_up(const Progress& progress);

  /// Recursive, so that a progress callback may ask the session about itself.
  std::recursive_mutex mutex;
  llm::Scheduler scheduler;
  llm::Runner& runner = scheduler.runner();
  /// The job of a generation borrows it.
  std::shared_ptr<llm::Sequence> sequence = std::make_shared<llm::Sequence>();
  std::shared_ptr<llm::Job> job;
  /// Those of `catch_up`, until the tokens change.
  Tensor logits;
};

}  // namespace frit
