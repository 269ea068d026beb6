#include "io/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/fail.hpp"

namespace frit::io {
namespace {

constexpr size_t kLongestCharacter = 4;

/// Whether more bytes could make a character of these. If any can, the lowest or the highest continuation byte can.
bool is_unfinished(std::string_view bytes) {
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char continuation) {
    return first_character(std::string(bytes).append(kLongestCharacter, continuation)).length > bytes.size();
  });
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(length)} : Character{};
}

Character last_character(std::string_view text) {
  for (size_t length = 1; length <= std::min(kLongestCharacter, text.size()); ++length) {
    const Character character = first_character(text.substr(text.size() - length));
    if (character.length == length) return character;
  }
  return {};
}

void append_character(std::string& text, char32_t code) {
  std::array<uint8_t, kLongestCharacter> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data()));
}

void require_utf8(std::string_view text) {
  for (size_t at = 0, length = 0; at < text.size(); at += length) {
    length = first_character(text.substr(at)).length;
    require(length > 0, "the text is not UTF-8: byte {} is {:#04x}", at, static_cast<uint8_t>(text[at]));
  }
}

std::string take_characters(std::string& bytes, bool end) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    size_t length = first_character(rest).length;
    if (length > 0) {
      text += rest.substr(0, length);
    } else {
      // As Unicode recommends, one U+FFFD stands for all the bytes that began a character.
      while (length < rest.size() && is_unfinished(rest.substr(0, length + 1))) ++length;
      if (length == rest.size() && !end) break;
      text += "\uFFFD";
    }
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

}  // namespace frit::io
