#pragma once

#include "llm/byte_pairs.hpp"
#include "llm/splitter.hpp"

namespace frit {

namespace llm {
class Source;
}

struct TokenizerState {
  /// A token that is matched in the text as it stands, before any splitting.
  struct Added {
    std::string text;
    Token id;
    bool is_control;
  };

  void add_spelled(std::string_view spelling, int64_t id);
  void add_verbatim(const std::string& text, int64_t id, bool is_control);
  std::optional<Token> find_added(std::string_view text) const;
  /// Appends the tokens of valid UTF-8.
  void encode(std::string_view text, bool parse_special, std::vector<Token>& ids) const;

  /// The bytes of each token.
  std::vector<std::string> pieces;
  /// By first byte.
  std::array<std::vector<Added>, 256> added;
  std::vector<llm::Splitter> splitters;
  llm::BytePairs pairs;

  std::optional<Token> begin;
  bool wants_begin = false;
  std::vector<Token> ends;
  /// In Jinja, as the model gives it. Empty if it has none.
  std::string chat_template;
};

Tokenizer read_tokenizer(llm::Source& source);

}  // namespace frit
