// From the tokens that are picked to the text of an answer.
#pragma once

#include "frit/engine.hpp"
#include "llm/constraints/constraint.hpp"
#include "llm/engine/prompt.hpp"
#include "llm/text/reply_parser.hpp"
#include "llm/text/text_stream.hpp"

namespace frit::llm {

class Reply {
 public:
  /// It refuses faulty options. Unless it `parses`, reasoning and tool calls stay in the text.
  Reply(const Model& model, const EncodedPrompt& prompt, const GenerateOptions& options, bool parses);

  bool is_end(Token token) const;
  // These add the text that is now free to be shown to `part`.
  /// A stop string ends it.
  void add(Token token, Answer& part);
  void finish(Finish reason, Answer& part);

  /// What the answer must follow, if anything.
  std::optional<Constraint> constraint;

 private:
  void show(std::string_view bytes, bool is_last, Answer& part);

  std::optional<Tokenizer> tokenizer_;
  std::vector<Token> ends_;
  TextStream text_;
  std::optional<ReplyParser> parser_;
  /// A SentencePiece-style model starts every text with a space that is not part of it.
  bool drops_space_ = false;
};

}  // namespace frit::llm
