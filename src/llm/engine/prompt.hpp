// From a prompt to tokens.
#pragma once

#include "frit/model.hpp"
#include "llm/text/chat.hpp"

namespace frit::llm {

struct EncodedPrompt {
  std::vector<Token> tokens;
  /// Those that end its answer.
  std::vector<Token> ends{};
  /// For messages.
  std::optional<ChatPrompt> chat{};
};

/// A text that `is_first` gets the model's beginning. Tokens need no tokenizer.
EncodedPrompt encode_prompt(const Model& model, const Prompt& prompt, const GenerateOptions& options,
                            bool is_first = true);

}  // namespace frit::llm
