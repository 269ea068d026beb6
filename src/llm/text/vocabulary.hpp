// A tokenizer as its files describe it. Both kinds of file are read into this, and GGUF is written from it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frit/tokenizer.hpp"

namespace frit::llm {

class Source;

/// The numbers are GGUF's.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// When a SentencePiece-style tokenizer puts a space before a stretch of text between added tokens.
enum class SpacePrefix : uint8_t { never, always, unless_spaced, at_start_unless_spaced };

/// How a byte-level tokenizer cuts text into words.
struct WordRules {
  std::vector<std::string_view> patterns{};
  bool nfc = false;
  /// A word that is itself a token is not built up by merges.
  bool whole_words = false;

  bool operator==(const WordRules&) const = default;
};

/// By GGUF's names for them.
const std::vector<std::pair<std::string_view, WordRules>>& named_word_rules();

struct Vocabulary {
  /// Whatever would change the ids, and is not implemented, is refused by name.
  static Vocabulary read(Source& source);

  struct Entry {
    std::string spelling;
    TokenKind kind = TokenKind::unused;
    /// An added token may swallow the white space beside it.
    bool strips_left = false;
    bool strips_right = false;
  };
  std::vector<Entry> tokens;
  /// Best first. Without any, two tokens merge whenever they spell a third, in the order of its score.
  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<float> scores;

  /// If not, it is SentencePiece-style: tokens are spelled in characters, and bytes are the fallback.
  bool byte_level = true;
  SpacePrefix space_prefix = SpacePrefix::never;
  WordRules words;

  std::optional<Token> begin;
  bool wants_begin = false;
  /// The first is the one that ends a turn in a chat template.
  std::vector<Token> ends;
  /// In Jinja, as the model gives it. Empty if it has none.
  std::string chat_template;
};

}  // namespace frit::llm
