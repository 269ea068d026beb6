// From a prompt to tokens, and from the tokens that are picked to text. Sessions and batches share it.
#pragma once

#include "frit/session.hpp"
#include "llm/text/text_stream.hpp"

namespace frit::llm {

class Reply {
 public:
  /// It refuses faulty options before anything is run.
  Reply(const Model& model, GenerateOptions options);

  /// These give the prompt's tokens. A text that `is_first` gets the model's beginning.
  std::vector<Token> read(std::string_view text, bool is_first);
  std::vector<Token> read(std::span<const Message> messages);

  /// Why no further token may be picked, if there is a reason.
  Finish limit(int64_t held, int64_t context) const;
  // These return the text that is now free to be shown.
  /// Takes a token that has been picked. Unless it ends the text, it is added to `history`.
  std::string accept(Token token, std::vector<Token>& history);
  std::string finish(Finish reason);

  bool has_ended() const { return report.finish != Finish::not_yet; }
  const Sampling& sampling() const { return options_.sampling; }

  GenerationReport report;

 private:
  Tokenizer tokenizer_;
  GenerateOptions options_;
  std::vector<Token> ends_;
  TextStream text_;
  /// A SentencePiece-style model starts every text with a space that is not part of it.
  bool drops_first_space_ = false;
};

}  // namespace frit::llm
