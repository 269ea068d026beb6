#include "core/fail.hpp"
#include "llm/engine/sampler.hpp"
#include "llm/engine/session_state.hpp"
#include "llm/finite.hpp"

namespace frit {

SessionState::SessionState(Model shared_model, int64_t capacity, std::optional<DType> cache_dtype, Stream own_stream)
    : model(std::move(shared_model)),
      context(capacity),
      stream(std::move(own_stream)),
      cache(model.state(), context, cache_dtype),
      logits(Tensor::empty({1, model.info().vocabulary}, DType::f32, model.device())),
      step_input(Tensor::empty({2}, DType::i32, model.device())) {}

void SessionState::replace_tail(int64_t kept, std::span<const Token> ids) {
  llm::require_known_tokens(model.state(), ids);
  require(kept + std::ssize(ids) <= context, "the prompt makes {} tokens, but the context holds {}",
          kept + std::ssize(ids), context);
  tokens.resize(kept);
  tokens.insert(tokens.end(), ids.begin(), ids.end());
  cached = std::min(cached, kept);
  if (logits_after > kept) logits_after = 0;
  ++epoch;
}

void SessionState::catch_up(const Progress& progress) {
  const int64_t count = std::ssize(tokens);
  require(count > 0, "the session has no tokens to go on from");
  if (logits_after == count) return;
  const StreamScope scope(stream);
  logits_after = 0;
  cached = std::min(cached, count - 1);
  if (count - cached > 1) {
    llm::prefill(model.state(), cache, std::span(tokens).subspan(cached), cached, logits, progress);
  } else {
    if (!step) step = stream.capture([&] { llm::run_decoder(model.state(), cache, step_input, logits); });
    step_input.write(llm::decoder_input(std::span(tokens).last(1), cached).data(), step_input.bytes());
    step->replay();
    cached = count;
  }
  logits_after = count;
}

Token SessionState::sample(const Sampling& sampling, const Progress& progress) {
  const StreamScope scope(stream);
  for (;; widen_cache()) {
    catch_up(progress);
    const llm::SampledRow row{tokens, sampling};
    if (const auto picked = llm::pick_tokens(logits, {&row, 1})) return picked->front();
  }
}

void SessionState::widen_cache() {
  const StreamScope scope(stream);
  // The graph holds the old cache.
  step.reset();
  cached = logits_after = 0;
  cache.widen_or_fail(model.state());
}

Session::Session(const Model& model, const SessionOptions& options) {
  const int64_t context = llm::checked_context(model.state(), options.context);
  const Stream stream(model.device());
  const StreamScope scope(stream);
  state_ = std::make_shared<SessionState>(model, context, options.cache_dtype, stream);
}

void Session::append(std::span<const Token> ids, const Progress& progress) {
  if (ids.empty()) return;
  const std::lock_guard lock(state_->mutex);
  const int64_t before = std::ssize(state_->tokens);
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
  const int64_t held = std::ssize(state_->tokens);
  require(count >= 0 && count <= held, "cannot take back {} tokens: the session has {}", count, held);
  state_->replace_tail(held - count, {});
}

Tensor Session::logits() {
  const std::lock_guard lock(state_->mutex);
  const auto has_finite_logits = [&] {
    const StreamScope scope(state_->stream);
    state_->catch_up({});
    return llm::is_finite(state_->logits);
  };
  while (!has_finite_logits()) state_->widen_cache();
  return llm::hand_over(state_->logits.select(0, 0), state_->stream);
}

Token Session::sample(const Sampling& sampling) {
  const std::lock_guard lock(state_->mutex);
  return state_->sample(llm::seeded(state_->model.state(), sampling), {});
}

std::vector<Token> Session::tokens() const {
  const std::lock_guard lock(state_->mutex);
  return state_->tokens;
}

int64_t Session::context() const { return state_->context; }

size_t Session::cache_bytes() const { return state_->cache.bytes(); }

}  // namespace frit
