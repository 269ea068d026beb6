#pragma once

#include "frit/engine.hpp"

namespace frit::llm {

struct LogprobQuery {
  int64_t row;
  Token token;
  int64_t alternatives;
};

/// For each query, its token's log-probability by that row of `logits`.
std::vector<Logprob> log_probabilities(const Tensor& logits, std::span<const LogprobQuery> queries);

}  // namespace frit::llm
