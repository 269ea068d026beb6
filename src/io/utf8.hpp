#pragma once

#include <string>
#include <string_view>

namespace frit::io {

struct Character {
  enum class Form : uint8_t { valid, invalid, unfinished };

  Form form;
  /// For a faulty character, the bytes that one U+FFFD stands for.
  size_t length;
  char32_t code;
};

/// `text` is not empty.
Character first_character(std::string_view text);
void append_character(std::string& text, char32_t code);
void require_utf8(std::string_view text);

/// Removes the finished characters from the front of `bytes` and returns them, with U+FFFD for each faulty one.
/// At the `end` of a text, an unfinished character is faulty too.
std::string take_characters(std::string& bytes, bool end);

}  // namespace frit::io
