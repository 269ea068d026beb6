#include <chrono>

#include "core/fail.hpp"
#include "frit/ops/sampling.hpp"
#include "llm/chat.hpp"
#include "llm/session_state.hpp"
#include "llm/text_stream.hpp"

namespace frit {

struct GenerationState {
  std::shared_ptr<SessionState> session;
  GenerateOptions options;
  std::vector<Token> ends;
  llm::TextStream text;
  uint64_t epoch = 0;
  /// A SentencePiece-style model starts every text with a space that is not part of it.
  bool drops_first_space = false;
  GenerationReport report{};

  /// Picks one token, and returns the text that this frees.
  std::string step(const Progress& progress);
  std::string finish(Finish reason) {
    report.finish = reason;
    return text.push("", true);
  }
};

namespace {

/// Refuses faulty settings before the prompt is run, by planning the operator that will judge them.
void check_options(const GenerateOptions& options, const Tensor& logits) {
  require(options.max_tokens.value_or(0) >= 0, "max_tokens is {}, expected 0 or more", options.max_tokens.value_or(0));
  const Sampling& how = options.sampling;
  plan_sample(logits, {{}, {}, how.temperature, how.top_k, how.top_p, how.min_p, how.repetition_penalty});
}

std::shared_ptr<GenerationState> begin(const std::shared_ptr<SessionState>& session, int64_t kept,
                                       std::span<const Token> ids, const GenerateOptions& options) {
  check_options(options, session->logits);
  auto state = std::make_shared<GenerationState>(GenerationState{
      session, options, session->model.tokenizer().state().vocabulary.ends, llm::TextStream(options.stop)});
  session->replace_tail(kept, ids);
  state->epoch = session->epoch;
  state->report.prompt_tokens = std::ssize(session->tokens) - session->cached;
  return state;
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
  if (epoch != session->epoch) return finish(Finish::cancelled);
  if (report.generated_tokens == options.max_tokens) return finish(Finish::max_tokens);
  if (std::ssize(session->tokens) == session->context) return finish(Finish::context_full);
  const auto started = std::chrono::steady_clock::now();
  session->catch_up(progress);
  const Token token = session->sample(options.sampling);
  (report.generated_tokens++ == 0 ? report.prompt_seconds : report.decode_seconds) +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  if (std::find(ends.begin(), ends.end(), token) != ends.end()) return finish(Finish::end_of_text);
  session->tokens.push_back(token);
  // A model's table may be padded beyond its tokenizer's.
  const std::vector<std::string>& pieces = session->model.tokenizer().state().pieces;
  std::string_view piece = token < std::ssize(pieces) ? pieces[token] : std::string_view();
  if (drops_first_space && report.generated_tokens == 1 && piece.starts_with(' ')) piece.remove_prefix(1);
  std::string freed = text.push(piece, false);
  if (text.stopped()) report.finish = Finish::stop_string;
  return freed;
}

std::optional<std::string> Generation::next(const Progress& progress) {
  const std::lock_guard lock(state_->session->mutex);
  while (state_->report.finish == Finish::not_yet) {
    if (std::string text = state_->step(progress); !text.empty()) return text;
  }
  return std::nullopt;
}

GenerationReport Generation::report() const {
  const std::lock_guard lock(state_->session->mutex);
  return state_->report;
}

Generation Session::start(std::string_view prompt, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  const Tokenizer& tokenizer = state_->model.tokenizer();
  const int64_t held = std::ssize(state_->tokens);
  std::vector<Token> ids = tokenizer.encode(prompt, {.add_special = held == 0});
  if (held == 0 && ids.empty()) {
    const std::optional<Token> opening = tokenizer.state().vocabulary.begin;
    if (!opening) fail(ErrorKind::value, "the prompt is empty, and the model has no token to begin with");
    ids.push_back(*opening);
  }
  return Generation(begin(state_, held, ids, options));
}

Generation Session::start(std::span<const Message> messages, const GenerateOptions& options) {
  const std::lock_guard lock(state_->mutex);
  const Tokenizer& tokenizer = state_->model.tokenizer();
  const auto [ids, end_of_turn] = llm::write_chat(tokenizer.state(), messages, options.chat_format);
  const int64_t common =
      std::mismatch(ids.begin(), ids.end(), state_->tokens.begin(), state_->tokens.end()).first - ids.begin();
  auto generation = begin(state_, common, std::span(ids).subspan(common), options);
  if (end_of_turn) generation->ends.push_back(*end_of_turn);
  generation->drops_first_space = tokenizer.state().vocabulary.space_prefix != llm::SpacePrefix::never;
  return Generation(std::move(generation));
}

GenerationReport Session::generate(std::string_view prompt, const OnText& on_text, const GenerateOptions& options) {
  return drive(start(prompt, options), on_text);
}

GenerationReport Session::generate(std::span<const Message> messages, const OnText& on_text,
                                   const GenerateOptions& options) {
  return drive(start(messages, options), on_text);
}

}  // namespace frit
