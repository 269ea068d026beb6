// frit run
#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <random>

#include "commands.hpp"
#include "frit/error.hpp"
#include "ranks.hpp"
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

class Conversation {
 public:
  Conversation(const Model& model, const RunArguments& arguments)
      : session_(model, arguments.session),
        options_(arguments.generation),
        formatted_(!arguments.raw &&
                   (model.tokenizer().has_chat_format() || arguments.system || !options_.chat_format.empty())) {
    const int64_t seed = arguments.seed ? *arguments.seed : int64_t{std::random_device()()};
    options_.sampling.seed = std::stoll(from_first_rank(arguments.ranks(), std::to_string(seed)).value_or("0"));
    if (arguments.system) messages_.push_back({"system", *arguments.system});
  }

  void answer(const std::string& prompt) {
    const InterruptScope interruptible;
    std::string text;
    const auto show = [&](std::string_view piece) {
      print(piece);
      text += piece;
      return !interrupted();
    };
    std::vector<Message> asked = messages_;
    asked.push_back({"user", prompt});
    const GenerationReport report =
        formatted_ ? session_.generate(asked, show, options_) : session_.generate(prompt, show, options_);
    print("\n");
    note(summary(report));
    messages_ = std::move(asked);
    messages_.push_back({"assistant", text});
  }

 private:
  Session session_;
  GenerateOptions options_;
  bool formatted_;
  std::vector<Message> messages_;
};

std::optional<std::string> next_line(const Group& ranks) {
  std::string line;
  const bool has_one = ranks.rank() == 0 && std::getline(std::cin, line);
  await_first_rank(ranks);
  return from_first_rank(ranks, has_one ? std::optional(line) : std::nullopt);
}

/// At a terminal, Ctrl-C and a faulty turn end only that turn.
void chat(Conversation& conversation, const Group& ranks) {
  const bool at_terminal = ranks.size() == 1 && isatty(STDIN_FILENO) != 0;
  if (at_terminal) note("Type a message. Ctrl-C stops an answer, and Ctrl-D leaves.");
  while (!interrupted()) {
    if (at_terminal) std::cerr << "> ";
    std::optional<std::string> typed = next_line(ranks);
    if (!typed) return;
    std::string& line = *typed;
    if (line.starts_with("\uFEFF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    try {
      if (!line.empty()) conversation.answer(line);
    } catch (const Error& error) {
      if (!at_terminal) throw;
      note(error.what());
    }
    if (at_terminal) clear_interrupt();
  }
}

}  // namespace

void run(const RunArguments& arguments) {
  const auto prompt = arguments.prompt_file ? arguments.read(*arguments.prompt_file) : arguments.prompt;
  Conversation conversation(arguments.load(), arguments);
  prompt ? conversation.answer(*prompt) : chat(conversation, arguments.ranks());
}

}  // namespace frit::cli
