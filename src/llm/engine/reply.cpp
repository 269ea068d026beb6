#include "llm/engine/reply.hpp"

#include "core/fail.hpp"
#include "llm/engine/sampler.hpp"
#include "llm/text/chat.hpp"

namespace frit::llm {

Reply::Reply(const Model& model, GenerateOptions options)
    : tokenizer_(model.tokenizer()),
      options_(std::move(options)),
      ends_(tokenizer_.state().vocabulary.ends),
      text_(options_.stop) {
  require(options_.max_tokens.value_or(0) >= 0, "max_tokens is {}, expected 0 or more",
          options_.max_tokens.value_or(0));
  options_.sampling = seeded(model.state(), options_.sampling);
}

std::vector<Token> Reply::read(std::string_view text, bool is_first) {
  require(options_.tools.empty(), "tools need a list of messages, and not a text");
  std::vector<Token> ids = tokenizer_.encode(text);
  if (!is_first) return ids;
  // The text is to be continued, so it gets no closing tokens.
  const Vocabulary& vocabulary = tokenizer_.state().vocabulary;
  ids.insert(ids.begin(), vocabulary.opening.begin(), vocabulary.opening.end());
  if (!ids.empty()) return ids;
  if (!vocabulary.begin) fail(ErrorKind::value, "the prompt is empty, and the model has no token to begin with");
  return {*vocabulary.begin};
}

std::vector<Token> Reply::read(std::span<const Message> messages) {
  const TokenizerState& state = tokenizer_.state();
  const ChatPrompt prompt = write_chat(state, messages, options_.chat());
  if (const std::optional<Token> end = end_of_turn(state, options_.chat())) ends_.push_back(*end);
  drops_first_space_ = state.vocabulary.strips_first_space && !prompt.is_open;
  return prompt.encode(state);
}

Finish Reply::limit(int64_t held, int64_t context) const {
  if (report.generated_tokens == options_.max_tokens) return Finish::max_tokens;
  return held == context ? Finish::context_full : Finish::not_yet;
}

std::string Reply::accept(Token token, std::vector<Token>& history) {
  ++report.generated_tokens;
  if (std::find(ends_.begin(), ends_.end(), token) != ends_.end()) return finish(Finish::end_of_text);
  history.push_back(token);
  std::string_view piece = tokenizer_.state().piece(token);
  if (drops_first_space_ && report.generated_tokens == 1 && piece.starts_with(' ')) piece.remove_prefix(1);
  std::string freed = text_.push(piece, false);
  if (text_.stopped()) report.finish = Finish::stop_string;
  return freed;
}

std::string Reply::finish(Finish reason) {
  report.finish = reason;
  return text_.push("", true);
}

}  // namespace frit::llm
