#include "llm/engine/prompt.hpp"

#include "core/fail.hpp"
#include "llm/model_state.hpp"

namespace frit::llm {
namespace {

std::vector<Token> encode_text(const Tokenizer& tokenizer, std::string_view text, bool is_first) {
  std::vector<Token> ids = tokenizer.encode(text);
  if (!is_first) return ids;
  // The text is to be continued, so it gets no closing tokens.
  const Vocabulary& vocabulary = tokenizer.state().vocabulary;
  ids.insert(ids.begin(), vocabulary.opening.begin(), vocabulary.opening.end());
  if (!ids.empty()) return ids;
  if (!vocabulary.begin) fail(ErrorKind::value, "the prompt is empty, and the model has no token to begin with");
  return {*vocabulary.begin};
}

}  // namespace

EncodedPrompt encode_prompt(const Model& model, const Prompt& prompt, const GenerateOptions& options, bool is_first) {
  EncodedPrompt encoded;
  if (model.state().tokenizer) encoded.ends = model.tokenizer().state().vocabulary.ends;
  if (const auto* messages = std::get_if<std::vector<Message>>(&prompt)) {
    const TokenizerState& tokenizer = model.tokenizer().state();
    encoded.tokens = encoded.chat.emplace(write_chat(tokenizer, *messages, options.chat())).encode(tokenizer);
    if (const std::optional<Token> end = end_of_turn(tokenizer, options.chat())) encoded.ends.push_back(*end);
    return encoded;
  }
  require(options.tools.empty(), "tools need a list of messages, and not a text");
  const auto* text = std::get_if<std::string>(&prompt);
  encoded.tokens =
      text != nullptr ? encode_text(model.tokenizer(), *text, is_first) : std::get<std::vector<Token>>(prompt);
  return encoded;
}

}  // namespace frit::llm
