#pragma once

#include "llm/tokenizer_state.hpp"

namespace frit::llm {

/// "<|im_start|>role\ntext<|im_end|>\n" for each message.
struct ChatFormat {
  /// Recognises the format from the model's template, which is never run. An unknown one is an error.
  static ChatFormat of(const TokenizerState& tokenizer);

  Token start_of_turn;
  Token end_of_turn;
  std::optional<Token> begin;
  /// Used when a conversation brings no system message. Empty if there is none.
  std::string default_system;
};

}  // namespace frit::llm
