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

/// The source of the template that applies.
std::string_view choose_template(const Vocabulary& vocabulary, const ChatOptions& options, bool has_tools);
/// A list, or null.
io::OrderedJson tools_of(const ChatOptions& options);

ChatPrompt write_chat(const TokenizerState& tokenizer, std::span<const Message> messages, const ChatOptions& options);

/// The token that the template puts after an answer. A model's files do not always list it among their ends.
std::optional<Token> end_of_turn(const TokenizerState& tokenizer, const ChatOptions& options);

}  // namespace frit::llm
