#include "core/fail.hpp"
#include "frit/ops.hpp"
#include "io/file.hpp"
#include "llm/session_state.hpp"

namespace frit {
namespace {

constexpr int64_t kUsualContext = 4096;

}  // namespace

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
  const int64_t start = cached;
  while (cached < count) {
    const int64_t length = std::min(llm::kChunkTokens, count - cached);
    const std::vector<int32_t> input = llm::decoder_input(std::span(tokens).subspan(cached, length), cached);
    if (length == 1) {
      if (!step) step = stream.capture([&] { llm::run_decoder(model.state(), cache, step_input, logits); });
      step_input.write(input.data(), step_input.bytes());
      step->replay();
    } else {
      const auto after_layer = [&](int64_t layer) {
        const int64_t done = cached - start + length * (layer + 1) / model.info().layers;
        io::report(progress, "reading the prompt", done, count - start);
      };
      llm::run_decoder(model.state(), cache, Tensor::from_vector(input, model.device()),
                       logits.slice(0, 0, cached + length == count ? 1 : 0), after_layer);
    }
    cached += length;
  }
  logits_after = count;
}

Token SessionState::sample(const Sampling& sampling) {
  const StreamScope scope(stream);
  const bool penalised = sampling.repetition_penalty != 1;
  if (sampling.temperature == 0 && !penalised) return static_cast<Token>(argmax(logits).to_vector<int64_t>()[0]);
  const SampleOptions options{.counter = Tensor::from_vector(std::vector{std::ssize(tokens)}, model.device()),
                              .history = penalised ? Tensor::from_vector(tokens, model.device()) : Tensor(),
                              .temperature = sampling.temperature,
                              .top_k = sampling.top_k,
                              .top_p = sampling.top_p,
                              .min_p = sampling.min_p,
                              .repetition_penalty = sampling.repetition_penalty,
                              .seed = sampling.seed};
  return static_cast<Token>(frit::sample(logits, options).to_vector<int64_t>()[0]);
}

Session::Session(const Model& model, const SessionOptions& options) {
  const int64_t context = options.context.value_or(std::min(kUsualContext, model.info().context));
  require(context >= 1 && context <= model.info().context, "the context is {} tokens, expected 1 to the model's {}",
          context, model.info().context);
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
  state_->catch_up({});
  // The copy is made on the caller's stream, and is finished before the session can overwrite its source.
  state_->stream.synchronize();
  Tensor result = copy(state_->logits.select(0, 0));
  Stream::current(state_->model.device()).synchronize();
  return result;
}

Token Session::sample(const Sampling& sampling) {
  const std::lock_guard lock(state_->mutex);
  state_->catch_up({});
  return state_->sample(sampling);
}

std::vector<Token> Session::tokens() const {
  const std::lock_guard lock(state_->mutex);
  return state_->tokens;
}

int64_t Session::context() const { return state_->context; }

size_t Session::cache_bytes() const { return state_->cache.pages.bytes(); }

}  // namespace frit
