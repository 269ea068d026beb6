// frit tokenize and frit perplexity
#include <fmt/core.h>

#include "commands.hpp"
#include "frit/files.hpp"
#include "json_output.hpp"

namespace frit::cli {

std::string read_input(const std::string& file) { return read_text(file == "-" ? "/dev/stdin" : file); }

void tokenize(const std::string& model, const std::string& file, bool add_special) {
  const std::string text = read_input(file);
  print_json(Tokenizer::load(model, progress_bar()).encode(text, {.add_special = add_special}));
}

void score(const ModelArguments& arguments, const std::string& file, int64_t window, bool json) {
  const std::string text = arguments.read(file);
  const Perplexity result = perplexity(arguments.load(), text, window, progress_bar());
  if (json) {
    return print_json(
        {{"perplexity", result.value}, {"windows", result.windows}, {"scored_tokens", result.scored_tokens}});
  }
  note(fmt::format("{} tokens scored in {} windows of {}", result.scored_tokens, result.windows, window));
  print(fmt::format("perplexity {:.4f}\n", result.value));
}

}  // namespace frit::cli
