#include "llm/engine/penalties.hpp"

namespace frit::llm {

Penalties::Penalties(const Sampling& sampling, std::span<const Token> prompt)
    : repetition_(static_cast<float>(sampling.repetition_penalty)),
      presence_(static_cast<float>(sampling.presence_penalty)),
      frequency_(static_cast<float>(sampling.frequency_penalty)) {
  for (const auto& [token, bias] : sampling.logit_bias) entry_of(token).bias = static_cast<float>(bias);
  if (repetition_ == 1) return;
  for (const Token token : prompt) entry_of(token).repetition = repetition_;
}

Penalties::Entry& Penalties::entry_of(Token token) {
  const auto [place, is_new] = places_.emplace(token, entries_.size());
  return is_new ? entries_.emplace_back(Entry{token}) : entries_[place->second];
}

void Penalties::count(Token token) {
  if (!counts_tokens()) return;
  Entry& entry = entry_of(token);
  entry.repetition = repetition_;
  entry.bias -= frequency_ + (entry.is_in_answer ? 0 : presence_);
  entry.is_in_answer = true;
}

}  // namespace frit::llm
