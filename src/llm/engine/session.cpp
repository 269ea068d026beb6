#include "core/fail.hpp"
#include "llm/engine/session_state.hpp"
#include "llm/finite.hpp"

namespace frit {

SessionState::SessionState(const Model& model, const SessionOptions& options)
    : scheduler(model, {.draft = options.draft},
                {.context = options.context, .dtype = options.cache_dtype, .sequences = 1}) {}

void SessionState::replace_tail(int64_t kept, std::span<const Token> ids) {
  llm::require_known_tokens(runner.model.state(), ids);
  require(kept + std::ssize(ids) <= runner.pool.context(), "the prompt makes {} tokens, but the context holds {}",
          kept + std::ssize(ids), runner.pool.context());
  if (job) std::exchange(job, nullptr)->finish(Finish::cancelled);
  scheduler.sweep();
  if (kept < sequence->size() || !ids.empty()) logits = {};
  sequence->tokens.resize(kept);
  runner.pool.rewind(*sequence, kept);
  sequence->tokens.insert(sequence->tokens.end(), ids.begin(), ids.end());
}

const Tensor& SessionState::catch_up(const Progress& progress) {
  require(sequence->size() > 0, "the session has no tokens to go on from");
  if (!logits) logits = runner.read(*sequence, progress);
  return logits;
}

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_shared<SessionState>(model, options)) {}

void Session::append(std::span<const Token> ids, const Progress& progress) {
  if (ids.empty()) return;
  const std::lock_guard lock(state_->mutex);
  const StreamScope scope(state_->runner.stream);
  const int64_t before = state_->sequence->size();
  state_->replace_tail(before, ids);
  try {
    state_->catch_up(progress);
  } catch (...) {
    state_->replace_tail(before, {});
    throw;
  }
}

void Session::rewind(int64_t count) {
  const std::lock_guard lock(state_->mutex);
  const int64_t held = state_->sequence->size();
  require(count >= 0 && count <= held, "cannot take back {} tokens: the session has {}", count, held);
  state_->replace_tail(held - count, {});
}

Tensor Session::logits() {
  const std::lock_guard lock(state_->mutex);
  for (const StreamScope scope(state_->runner.stream); !llm::is_finite(state_->catch_up({}));) {
    state_->logits = {};
    state_->runner.widen_or_fail({state_->sequence.get(), 1});
  }
  return llm::hand_over(state_->logits.select(0, 0), state_->runner.stream);
}

Token Session::sample(const Sampling& sampling) {
  const std::lock_guard lock(state_->mutex);
  const StreamScope scope(state_->runner.stream);
  const Sampling how = llm::seeded(state_->runner.model.state(), sampling);
  llm::Penalties penalties(how, {});
  for (const Token token : penalties.counts_tokens() ? state_->sequence->tokens : std::span<const Token>())
    penalties.count(token);
  for (;; state_->runner.widen_or_fail({state_->sequence.get(), 1})) {
    llm::Sampler sampler(state_->catch_up({}));
    sampler.set(0, how, state_->sequence->size(), penalties);
    if (const Token token = sampler.pick()[0]; token != llm::Sampler::kNone) return token;
    llm::require_fault_in_logits(std::exchange(state_->logits, {}));
  }
}

std::vector<Token> Session::tokens() const {
  const std::lock_guard lock(state_->mutex);
  return state_->sequence->tokens;
}

int64_t Session::context() const { return state_->runner.pool.context(); }

size_t Session::cache_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->runner.pool.bytes();
}

}  // namespace frit
