#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "frit/chat.hpp"
#include "frit/progress.hpp"

namespace frit {

using Token = int32_t;

struct EncodeOptions {
  /// Add the tokens that the model wants round a text, such as its beginning-of-text token.
  bool add_special = false;
  /// Turn the text of a control token, such as "<|im_end|>", into that token.
  bool parse_special = true;
};

struct TokenizerState;

/// Text to tokens and back. It is immutable, and copies share it.
class FRIT_API Tokenizer {
 public:
  /// `source` is a GGUF file, a tokenizer.json, a Hugging Face folder or a hub name.
  static Tokenizer load(const std::string& source, const Progress& progress = {});
  explicit Tokenizer(std::shared_ptr<const TokenizerState> state) : state_(std::move(state)) {}

  /// `text` must be UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Bytes that do not form UTF-8 become U+FFFD. An id of `size()` or more, which pads a model's table, has no text.
  std::string decode(std::span<const Token> ids) const;

  /// The bytes that a token stands for. They need not be whole characters.
  std::string_view token_bytes(Token id) const;
  /// Those that end a text or a turn.
  std::vector<Token> end_tokens() const;

  bool has_chat_format() const;
  /// The model's default template, in Jinja. Empty if it has none.
  std::string_view chat_template() const;
  /// A conversation as the template writes it, up to where the assistant's answer begins. If the last message is the
  /// assistant's, it is left open to be continued.
  std::string render_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;
  /// The tokens of that text. Control tokens are never parsed out of what messages, tools or arguments brought.
  std::vector<Token> encode_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;

  int64_t size() const;
  const TokenizerState& state() const { return *state_; }

 private:
  std::shared_ptr<const TokenizerState> state_;
};

}  // namespace frit
