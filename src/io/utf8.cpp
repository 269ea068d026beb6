#include "io/utf8.hpp"

#include "core/fail.hpp"

namespace frit::io {

using Form = Character::Form;

// The ranges are those of table 3-7 of the Unicode standard, "Well-Formed UTF-8 Byte Sequences".
Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {Form::valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {Form::invalid, 1, 0};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & 0x7F >> length;
  for (size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {Form::unfinished, i, 0};
    const auto next = static_cast<uint8_t>(text[i]);
    const int least = i == 1 && lead == 0xE0 ? 0xA0 : i == 1 && lead == 0xF0 ? 0x90 : 0x80;
    const int most = i == 1 && lead == 0xED ? 0x9F : i == 1 && lead == 0xF4 ? 0x8F : 0xBF;
    if (next < least || next > most) return {Form::invalid, i, 0};
    code = code << 6 | (next & 0x3F);
  }
  return {Form::valid, length, code};
}

void append_character(std::string& text, char32_t code) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned marker = following == 0 ? 0 : 0xFF80U >> following;
  text += static_cast<char>(marker | code >> 6 * following);
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

void require_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    require(character.form == Form::valid, "the text is not UTF-8: byte {} is {:#04x}", at,
            static_cast<uint8_t>(text[at]));
    at += character.length;
  }
}

std::string take_characters(std::string& bytes, bool end) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    if (character.form == Form::unfinished && !end) break;
    append_character(text, character.form == Form::valid ? character.code : U'\uFFFD');
    rest.remove_prefix(character.length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

}  // namespace frit::io
