#include <chrono>

#include "core/fail.hpp"
#include "llm/engine/reply.hpp"
#include "llm/engine/session_state.hpp"

namespace frit {

struct GenerationState {
  std::shared_ptr<SessionState> session;
  llm::Reply reply;
  uint64_t epoch = 0;

  /// Picks one token, and returns the text that this frees.
  std::string step(const Progress& progress);
};

namespace {

std::shared_ptr<GenerationState> begin(const std::shared_ptr<SessionState>& session, int64_t kept,
                                       std::span<const Token> ids, llm::Reply reply) {
  session->replace_tail(kept, ids);
  reply.report.prompt_tokens = std::ssize(session->tokens) - session->cached;
  return std::make_shared<GenerationState>(GenerationState{session, std::move(reply), session->epoch});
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

std::string GenerationState::step(const Progress& progress) {
  const Finish limit =
      epoch != session->epoch ? Finish::cancelled : reply.limit(std::ssize(session->tokens), session->context);
  if (limit != Finish::not_yet) return reply.finish(limit);
  const auto started = std::chrono::steady_clock::now();
  const Token token = session->sample(reply.sampling(), progress);
  GenerationReport& report = reply.report;
  (report.generated_tokens == 0 ? report.prompt_seconds : report.decode_seconds) +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  return reply.accept(token, session->tokens);
}

std::optional<std::string> Generation::next(const Progress& progress) {
  const std::lock_guard lock(state_->session->mutex);
  while (!state_->reply.has_ended()) {
    if (std::string text = state_->step(progress); !text.empty()) return text;
  }
  return std::nullopt;
}

GenerationReport Generation::report() const {
  const std::lock_guard lock(state_->session->mutex);
  return state_->reply.report;
}

Generation Session::start(std::string_view prompt, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  llm::Reply reply(state_->model, options);
  const std::vector<Token> ids = reply.read(prompt, state_->tokens.empty());
  return Generation(begin(state_, std::ssize(state_->tokens), ids, std::move(reply)));
}

Generation Session::start(std::span<const Message> messages, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  llm::Reply reply(state_->model, options);
  const std::vector<Token> ids = reply.read(messages);
  const int64_t common =
      std::mismatch(ids.begin(), ids.end(), state_->tokens.begin(), state_->tokens.end()).first - ids.begin();
  return Generation(begin(state_, common, std::span(ids).subspan(common), std::move(reply)));
}

GenerationReport Session::generate(std::string_view prompt, const OnText& on_text, const GenerateOptions& options) {
  return drive(start(prompt, options), on_text);
}

GenerationReport Session::generate(std::span<const Message> messages, const OnText& on_text,
                                   const GenerateOptions& options) {
  return drive(start(messages, options), on_text);
}

}  // namespace frit
