#pragma once

#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {

struct ChatPrompt {
  std::vector<Token> encode(const TokenizerState& tokenizer) const;

  std::string text;
  /// The parts of it that messages, tools or arguments brought.
  std::vector<TextRange> literal{};
  /// It ends inside the assistant's last message.
  bool is_open = false;
};

ChatPrompt write_chat(const TokenizerState& tokenizer, std::span<const Message> messages, const ChatOptions& options);

/// The token that the template puts after an answer. A model's files do not always list it among their ends.
std::optional<Token> end_of_turn(const TokenizerState& tokenizer, const ChatOptions& options);

}  // namespace frit::llm
