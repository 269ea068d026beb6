// Picking tokens from logits.
#pragma once

#include "llm/model_state.hpp"

namespace frit::llm {

/// Checks the options. If they draw at random and have no seed, they get a fresh one, which all ranks share.
Sampling seeded(const ModelState& model, Sampling sampling);

struct SampledRow {
  std::span<const Token> history;
  const Sampling& sampling;
};

/// One token for each row of `logits`, whose draw does not depend on the other rows. None if a row is not finite.
std::optional<std::vector<Token>> pick_tokens(const Tensor& logits, std::span<const SampledRow> rows);

}  // namespace frit::llm
