// A session's generation: one job, whose reader makes the steps.
#include "core/fail.hpp"
#include "llm/engine/session_state.hpp"

namespace frit {

struct GenerationState {
  std::shared_ptr<SessionState> session;
  std::shared_ptr<llm::Job> job;
};

namespace {

/// `prompt` has all of the session's tokens to be.
std::shared_ptr<GenerationState> begin(const std::shared_ptr<SessionState>& session, const llm::EncodedPrompt& prompt,
                                       const GenerateOptions& options) {
  require(options.n == 1 && !options.logprobs && !options.prompt_logprobs,
          "a session gives one text: n and log-probabilities take an Engine");
  const llm::Job::Options setting{session->runner.pool.context()};
  const auto job = std::make_shared<llm::Job>(session->runner.model, prompt, options, setting);
  const int64_t kept = std::ranges::mismatch(prompt.tokens, session->sequence->tokens).in1 - prompt.tokens.begin();
  session->replace_tail(kept, std::span(prompt.tokens).subspan(kept));
  session->sequence->marks = job->sequence->marks;
  job->sequence = session->sequence;
  job->is_borrowed = true;
  job->usage.cached_tokens = job->sequence->cached;
  session->scheduler.add(session->job = job);
  return std::make_shared<GenerationState>(GenerationState{session, job});
}

GenerationReport drive(Generation generation, const Session::OnText& on_text) {
  require(static_cast<bool>(on_text), "there is no function to receive the text");
  bool wanted = true;
  try {
    while (wanted) {
      const auto text = generation.next([&](std::string_view, int64_t, int64_t) { return wanted = on_text(""); });
      if (!text) return generation.report();
      wanted = on_text(*text);
    }
  } catch (const Error&) {
    if (wanted) throw;
  }
  GenerationReport report = generation.report();
  if (report.finish == Finish::not_yet) report.finish = Finish::cancelled;
  return report;
}

}  // namespace

std::optional<std::string> Generation::next(const Progress& progress) {
  SessionState& session = *state_->session;
  const std::lock_guard lock(session.mutex);
  for (llm::Job& job = *state_->job;;) {
    if (std::optional<Answer> part = job.channel->take(); part && !part->text.empty()) return std::move(part->text);
    if (job.has_ended()) {
      job.channel->take();  // It throws any error.
      return std::nullopt;
    }
    // Asking for logits meanwhile may have cached the last token.
    session.logits = {};
    session.runner.pool.rewind(*job.sequence, job.first_wanted());
    session.scheduler.step(progress);
  }
}

GenerationReport Generation::report() const {
  const std::lock_guard lock(state_->session->mutex);
  const Usage& usage = state_->job->usage;
  return {state_->job->channel->finish(), usage.prompt_tokens - usage.cached_tokens, usage.generated_tokens,
          usage.prompt_seconds, usage.decode_seconds};
}

Generation Session::start(std::string_view prompt, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  const std::vector<Token>& held = state_->sequence->tokens;
  llm::EncodedPrompt encoded = llm::encode_prompt(state_->runner.model, std::string(prompt), options, held.empty());
  encoded.tokens.insert(encoded.tokens.begin(), held.begin(), held.end());
  return Generation(begin(state_, encoded, options));
}

Generation Session::start(std::span<const Message> messages, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  const Prompt prompt = std::vector(messages.begin(), messages.end());
  return Generation(begin(state_, llm::encode_prompt(state_->runner.model, prompt, options), options));
}

GenerationReport Session::generate(std::string_view prompt, const OnText& on_text, const GenerateOptions& options) {
  return drive(start(prompt, options), on_text);
}

GenerationReport Session::generate(std::span<const Message> messages, const OnText& on_text,
                                   const GenerateOptions& options) {
  return drive(start(messages, options), on_text);
}

}  // namespace frit
