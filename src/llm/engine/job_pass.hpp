// One pass of the model over some jobs: from their chunks to their next tokens.
#pragma once

#include "llm/engine/job.hpp"

namespace frit::llm {

/// A job's share of a step.
struct Work {
  /// How many of its last tokens and drafts need their logits.
  int64_t rows() const;

  Job* job;
  /// Of those that it has not cached.
  int64_t tokens;
  std::vector<Token> drafts{};
};

/// Gives the jobs their tokens and log-probabilities, to be flushed. A job that goes wrong fails alone. False if some
/// logits are not finite and a wider cache may mend that: those jobs then stay where they were.
bool run_pass(Runner& runner, std::span<const Work> works, std::span<const Chunk> chunks, const Progress& progress,
              EngineStats& stats);

}  // namespace frit::llm
