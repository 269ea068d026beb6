#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit::llm {

/// How the spellings of tokens become text.
struct TokenDecoder {
  enum class Kind : uint8_t {
    byte_level,
    /// Space marks become spaces, and tokens such as "<0x0A>" become bytes.
    byte_fallback,
    /// Space marks become spaces.
    metaspace,
    /// A token gets a space in front, unless it starts with `prefix`.
    word_piece,
  };

  /// A token's bytes within a text.
  std::string piece(std::string_view spelling, bool is_added) const;
  /// Its bytes at the start of a text.
  std::string first_piece(std::string_view spelling, std::string_view piece, bool strips_space) const;
  std::string finish(std::string text) const;

  Kind kind = Kind::byte_level;
  std::string prefix = "##";
  /// The space before English punctuation and contractions is dropped: in each token, as WordPiece's `cleanup` does,
  /// and in the whole text, as transformers' `clean_up_tokenization_spaces` does.
  bool cleans_tokens = true;
  bool cleans_text = false;
};

}  // namespace frit::llm
