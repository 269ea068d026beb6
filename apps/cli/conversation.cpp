#include "conversation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "frit/error.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

std::string summary(const GenerationReport& report) {
  const auto rate = [](int64_t tokens, double seconds) {
    return seconds > 0 ? fmt::format(" at {:.1f} tokens/s", static_cast<double>(tokens) / seconds) : "";
  };
  const char* ending = report.finish == Finish::context_full ? "; the context is full"
                       : report.finish == Finish::cancelled  ? "; interrupted"
                                                             : "";
  return fmt::format("{} prompt tokens{}, {} generated{}{}", report.prompt_tokens,
                     rate(report.prompt_tokens, report.prompt_seconds), report.generated_tokens,
                     rate(report.generated_tokens - 1, report.decode_seconds), ending);
}

void add_to_report(GenerationReport& total, const GenerationReport& more) {
  total.finish = more.finish;
  total.prompt_tokens += more.prompt_tokens;
  total.generated_tokens += more.generated_tokens;
  total.prompt_seconds += more.prompt_seconds;
  total.decode_seconds += more.decode_seconds;
}

}  // namespace

Conversation::Conversation(const Model& model, Options options)
    : tokenizer_(model.tokenizer()), options_(std::move(options)), session_(model, options_.session) {}

void Conversation::clear() {
  turns_.clear();
  first_shown_ = 0;
  is_session_stale_ = true;
}

void Conversation::set_system(const std::string& text) {
  if (!options_.formatted) throw Error(ErrorKind::value, "a chat without a chat format has no system message");
  options_.system = text;
}

std::vector<Message> Conversation::transcript() const {
  using Part = ReasoningSplitter::Part;
  std::vector<Message> messages;
  if (options_.system) messages.push_back({"system", *options_.system});
  for (const Turn& turn : turns_) {
    messages.push_back({"user", turn.prompt});
    Message& answer = messages.emplace_back(Message{"assistant", ""});
    ReasoningSplitter splitter(turn.starts_in_reasoning, [&](std::string_view text, Part part) {
      if (part != Part::tag) (part == Part::reasoning ? answer.reasoning : answer.content) += text;
    });
    splitter.push(turn.answer);
    splitter.finish();
  }
  return messages;
}

/// If the last answer has begun, it is left open to be continued.
std::vector<Message> Conversation::messages_from(size_t first) const {
  std::vector<Message> messages;
  if (options_.system) messages.push_back({"system", *options_.system});
  for (size_t i = first; i < turns_.size(); ++i) {
    messages.push_back({"user", turns_[i].prompt});
    messages.push_back({"assistant", turns_[i].answer});
  }
  if (turns_.back().answer.empty()) {
    messages.pop_back();
  } else if (turns_.back().starts_in_reasoning) {
    messages.back().content.insert(0, fmt::format("{}\n", kOpenThink));
  }
  return messages;
}

std::string Conversation::text_from(size_t first) const {
  std::string text;
  for (size_t i = first; i < turns_.size(); ++i) text += turns_[i].prompt + turns_[i].answer;
  return text;
}

int64_t Conversation::tokens_from(size_t first) const {
  return std::ssize(options_.formatted ? tokenizer_.encode_chat(messages_from(first), options_.generation.chat())
                                       : tokenizer_.encode(text_from(first), {.add_special = true}));
}

/// Whether the last prompt leaves room for a token of its answer.
bool Conversation::has_room() const {
  if (options_.formatted || is_session_stale_) return tokens_from(first_shown_) < session_.context();
  return std::ssize(session_.tokens()) + std::ssize(tokenizer_.encode(turns_.back().prompt)) < session_.context();
}

/// False if that would not help. What is left must be run through the model again, so this frees a quarter of the
/// context, and not just enough for the next token.
bool Conversation::drop_oldest_turns() {
  const size_t last = turns_.size() - 1;
  if (first_shown_ == last || tokens_from(last) >= session_.context()) return false;
  const auto leaves_too_much = [&](const Turn& first) {
    return tokens_from(&first - turns_.data()) > session_.context() / 4 * 3;
  };
  first_shown_ = std::partition_point(&turns_[first_shown_ + 1], &turns_[last], leaves_too_much) - turns_.data();
  is_session_stale_ = true;
  return true;
}

GenerationReport Conversation::generate(const Session::OnText& on_text, const GenerateOptions& options) {
  if (options_.formatted) return session_.generate(messages_from(first_shown_), on_text, options);
  if (!std::exchange(is_session_stale_, false)) return session_.generate(turns_.back().prompt, on_text, options);
  session_.rewind(std::ssize(session_.tokens()));
  return session_.generate(text_from(first_shown_), on_text, options);
}

/// An answer that fills the context goes on, for as long as there are older turns to drop.
GenerationReport Conversation::generate_to_the_end(const Session::OnText& on_text) {
  GenerateOptions options = options_.generation;
  GenerationReport total;
  const auto can_go_on = [&] {
    try {
      return drop_oldest_turns();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::value) throw;
      return false;  // The template cannot leave an answer open.
    }
  };
  do {
    const GenerationReport report = generate(on_text, options);
    add_to_report(total, report);
    if (options.max_tokens) *options.max_tokens -= report.generated_tokens;
  } while (total.finish == Finish::context_full && can_go_on());
  return total;
}

GenerationReport Conversation::print_answer() {
  Turn& turn = turns_.back();
  turn.starts_in_reasoning = opens_reasoning(
      options_.formatted ? tokenizer_.render_chat(messages_from(first_shown_), options_.generation.chat())
                         : turn.prompt);
  ReasoningSplitter splitter(turn.starts_in_reasoning, [&](std::string_view text, ReasoningSplitter::Part part) {
    if (!options_.on_terminal) return print(text);
    const std::string shown = printable_lines(text);
    print(part == ReasoningSplitter::Part::content ? shown : dimmed(shown));
  });
  const GenerationReport report = generate_to_the_end([&](std::string_view piece) {
    turn.answer += piece;
    splitter.push(piece);
    return !interrupted();
  });
  splitter.finish();
  print("\n");
  return report;
}

void Conversation::answer(const std::string& prompt) {
  const InterruptScope interruptible;
  const size_t first_before = first_shown_;
  turns_.push_back({prompt});
  GenerationReport report;
  try {
    if (turns_.size() > 1 && !has_room()) drop_oldest_turns();
    report = print_answer();
  } catch (const Error&) {
    is_session_stale_ = true;
    if (turns_.back().answer.empty()) {
      turns_.pop_back();
      first_shown_ = first_before;
    }
    throw;
  }
  if (const size_t dropped = first_shown_ - first_before; dropped > 0) {
    note(fmt::format("the context of {} tokens was full, so the oldest {} dropped (--context sets its size)",
                     session_.context(), dropped == 1 ? "turn was" : fmt::format("{} turns were", dropped)));
  }
  note(summary(report));
}

}  // namespace frit::cli
