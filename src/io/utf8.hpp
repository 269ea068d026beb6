// UTF-8, through utf8proc.
#pragma once

#include <string>
#include <string_view>

namespace frit::io {

struct Character {
  char32_t code = 0;
  /// In bytes. 0 if the text does not have a valid character there.
  size_t length = 0;
};

Character first_character(std::string_view text);
Character last_character(std::string_view text);
void append_character(std::string& text, char32_t code);
void require_utf8(std::string_view text);

/// Removes the finished characters from the front of `bytes` and returns them, with U+FFFD for each faulty one.
/// At the `end` of a text, an unfinished character is faulty too.
std::string take_characters(std::string& bytes, bool end);

}  // namespace frit::io
