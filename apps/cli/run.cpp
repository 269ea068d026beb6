// frit run
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <limits>

#include "chat.hpp"
#include "commands.hpp"
#include "conversation.hpp"
#include "frit/error.hpp"
#include "ranks.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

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
  if (options.max_tokens == -1) options.max_tokens = std::numeric_limits<int64_t>::max();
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
  options.sampling.logit_bias = model.sampling.logit_bias;
  if (!options.max_tokens && model.max_tokens)
    followed.push_back(fmt::format("-n {}", *(options.max_tokens = model.max_tokens)));
  for (const std::string& text : flags.generation.stop.empty() ? model.stop : std::vector<std::string>()) {
    followed.push_back(fmt::format("--stop '{}'", options.stop.emplace_back(text)));
  }
  if (!followed.empty()) note(fmt::format("using the model's own settings: {}", fmt::join(followed, " ")));
  return options;
}

/// mpirun gives a rank a terminal of its own, so there its own output is what counts.
bool prints_to_terminal(const Group& ranks) {
  std::error_code ignored;
  if (ranks.size() == 1) return isatty(STDOUT_FILENO) != 0;
  return std::filesystem::is_character_file(fmt::format("/proc/{}/fd/1", getppid()), ignored);
}

Conversation start_conversation(const RunArguments& arguments) {
  // A draft pays only on the GPU, so it has the first claim to that.
  const std::optional<Draft> draft = arguments.load_draft(arguments.draft);
  const Model model = arguments.load(arguments.session.context);
  const GenerateOptions& flags = arguments.generation;
  const auto context = arguments.session.context == 0 ? model.info().context : arguments.session.context;
  const bool names_format = !(flags.chat_format + flags.chat_template + flags.template_args).empty();
  return {model,
          {.session = {context, arguments.session.cache_dtype, draft},
           .generation = chosen_options(model.generation_defaults(), arguments),
           .formatted = !arguments.raw && (model.tokenizer().has_chat_format() || arguments.system || names_format),
           .system = arguments.system,
           .on_terminal = prints_to_terminal(arguments.ranks())}};
}

std::optional<std::string> next_line(const Group& ranks) {
  std::string line;
  const bool has_one = ranks.rank() == 0 && std::getline(std::cin, line);
  await_first_rank(ranks);
  return from_first_rank(ranks, has_one ? std::optional(line) : std::nullopt);
}

/// Each line is a turn, whatever it says.
void chat_by_lines(Conversation& conversation, const Group& ranks) {
  while (!interrupted()) {
    std::optional<std::string> typed = next_line(ranks);
    if (!typed) return;
    std::string& line = *typed;
    if (line.starts_with("\uFEFF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) conversation.answer(line);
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
  if (arguments.template_file) arguments.generation.chat_template = arguments.read_template(*arguments.template_file);
  const auto read_unless_it_has = [&](std::optional<std::string>& given, std::string_view mark) {
    if (given && given->find(mark) == std::string::npos) given = arguments.read(*given);
  };
  read_unless_it_has(arguments.generation.json_schema, "{");
  read_unless_it_has(arguments.generation.grammar, "::=");
  const std::optional<std::string> prompt = read_prompt(arguments);
  Conversation conversation = start_conversation(arguments);
  if (prompt) return conversation.answer(*prompt);
  const Group ranks = arguments.ranks();
  if (ranks.size() == 1 && isatty(STDIN_FILENO) != 0) return chat_at_terminal(conversation);
  chat_by_lines(conversation, ranks);
}

}  // namespace frit::cli
