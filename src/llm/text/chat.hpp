#pragma once

#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {

struct ChatPrompt {
  std::vector<Token> ids;
  /// What ends the answer, if that is not the model's end of text.
  std::optional<Token> end_of_turn;
};

/// `format` names one, or is empty to recognise it from the model's template, which is never run.
ChatPrompt write_chat(const TokenizerState& tokenizer, std::span<const Message> messages, std::string_view format);

}  // namespace frit::llm
