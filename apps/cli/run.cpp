// frit run
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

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

/// What the flags ask for, and otherwise the model's files, which it then names. A temperature of 0 sets those aside.
GenerateOptions chosen_options(const GenerationDefaults& defaults, const RunArguments& flags) {
  if (!flags.temperature && !defaults.unsupported.empty()) {
    throw Error(ErrorKind::value,
                fmt::format("the model's files ask for {}, which is not supported: give a --temperature "
                            "to do without",
                            fmt::join(defaults.unsupported, " and ")));
  }
  const GenerateOptions model = flags.temperature == 0.0 ? GenerateOptions() : defaults.options;
  GenerateOptions options = flags.generation;
  std::vector<std::string> followed;
  const auto choose = [&](const char* flag, auto Sampling::*setting, const auto& given) {
    const auto value = options.sampling.*setting = given.value_or(model.sampling.*setting);
    if (!given && value != Sampling().*setting)
      followed.push_back(fmt::format("--{} {:g}", flag, static_cast<double>(value)));
  };
  choose("temperature", &Sampling::temperature, flags.temperature);
  choose("top-k", &Sampling::top_k, flags.top_k);
  choose("top-p", &Sampling::top_p, flags.top_p);
  choose("min-p", &Sampling::min_p, flags.min_p);
  choose("repetition-penalty", &Sampling::repetition_penalty, flags.repetition_penalty);
  if (!options.max_tokens && model.max_tokens)
    followed.push_back(fmt::format("-n {}", *(options.max_tokens = model.max_tokens)));
  for (const std::string& text : flags.generation.stop.empty() ? model.stop : std::vector<std::string>()) {
    followed.push_back(fmt::format("--stop '{}'", options.stop.emplace_back(text)));
  }
  if (!followed.empty()) note(fmt::format("using the model's own settings: {}", fmt::join(followed, " ")));
  return options;
}

class Conversation {
 public:
  Conversation(const Model& model, const RunArguments& arguments)
      : session_(model, arguments.session),
        options_(chosen_options(model.generation_defaults(), arguments)),
        formatted_(!arguments.raw &&
                   (model.tokenizer().has_chat_format() || arguments.system ||
                    !(options_.chat_format + options_.chat_template + options_.template_args).empty())) {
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

/// mpirun gives the first rank a pipe even at a terminal, so there its own input is what counts.
bool has_piped_input(const Group& ranks) {
  std::error_code ignored;
  const auto input =
      std::filesystem::status(ranks.size() > 1 ? fmt::format("/proc/{}/fd/0", getppid()) : "/dev/stdin", ignored);
  const bool is_piped = is_fifo(input) || is_regular_file(input);
  return from_first_rank(ranks, is_piped ? std::optional("") : std::nullopt).has_value();
}

std::optional<std::string> read_prompt(const RunArguments& arguments) {
  std::optional<std::string> prompt = arguments.prompt_file ? arguments.read(*arguments.prompt_file) : arguments.prompt;
  if (!prompt || arguments.prompt_file == "-" || !has_piped_input(arguments.ranks())) return prompt;
  const std::string piped = arguments.read("-");
  return piped.empty() || prompt->empty() ? *prompt + piped : *prompt + "\n\n" + piped;
}

}  // namespace

void run(RunArguments arguments) {
  if (arguments.template_file) {
    arguments.generation.chat_template = arguments.read(*arguments.template_file);
    if (arguments.generation.chat_template.empty())
      throw Error(ErrorKind::value, *arguments.template_file + " is empty");
  }
  const std::optional<std::string> prompt = read_prompt(arguments);
  Conversation conversation(arguments.load(), arguments);
  if (!prompt) return chat(conversation, arguments.ranks());
  conversation.answer(*prompt);
}

}  // namespace frit::cli
