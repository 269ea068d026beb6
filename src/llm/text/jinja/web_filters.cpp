// The filters for HTML and URLs.
#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "io/json.hpp"
#include "io/utf8.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

bool is_ascii_alphanumeric(char32_t code) { return code < 0x80 && code != '_' && is_word_character(code); }

/// What follows an ampersand. Its length is 0 if it is no character reference.
struct Reference {
  size_t length = 0;
  std::string characters{};
};

/// As Python's html.unescape has it, which leaves out control codes and noncharacters.
std::string character_numbered(uint32_t number) {
  // HTML reads 128 to 159 as Windows-1252.
  constexpr std::u32string_view kWindows = U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
  static_assert(kWindows.size() == 32);
  if (number == 0 || number > 0x10FFFF || (number >= 0xD800 && number <= 0xDFFF)) return "\uFFFD";
  const bool is_control = number == 0x7F || (number < ' ' && (number < '\t' || number > '\r' || number == '\v'));
  if (is_control || (number >= 0xFDD0 && number <= 0xFDEF) || (number & 0xFFFE) == 0xFFFE) return "";
  std::string character;
  io::append_character(character, number >= 0x80 && number < 0xA0 ? kWindows[number - 0x80] : number);
  return character;
}

Reference numbered_reference(std::string_view text) {
  const bool is_hex = text.starts_with("#x") || text.starts_with("#X");
  uint32_t number = UINT32_MAX;  // It stays so if there are too many digits.
  const auto [end, error] =
      std::from_chars(text.data() + (is_hex ? 2 : 1), text.data() + text.size(), number, is_hex ? 16 : 10);
  if (error == std::errc::invalid_argument) return {};
  const size_t length = end - text.data();
  Sandbox::spend(length);
  return {length + (text.substr(length).starts_with(';') ? 1 : 0), character_numbered(number)};
}

/// The longest name counts. The table has the older ones both with and without their semicolon.
Reference named_reference(std::string_view text) {
  static const io::Json table = io::parse_json(
#include "html_entities.inc"
  );
  constexpr size_t kLongestName = 32;
  constexpr size_t kStepsInSearch = 4;
  size_t letters = 0;
  while (letters < std::min(text.size(), kLongestName) && is_ascii_alphanumeric(text[letters])) ++letters;
  for (std::string_view name = text.substr(0, letters + 1); name.size() > 1; name.remove_suffix(1)) {
    Sandbox::spend(kStepsInSearch);
    if (const io::Json& found = io::member(table, name); found.is_string())
      return {name.size(), found.get<std::string>()};
  }
  return {};
}

Text unescaped(Text rest) {
  Text result;
  for (size_t at = 0; (at = rest.find("&")) != std::string_view::npos;) {
    const std::string_view after = rest.view().substr(at + 1);
    const Reference reference = after.starts_with('#') ? numbered_reference(after) : named_reference(after);
    const Text spelling = rest.part(at, 1 + reference.length);
    result += rest.part(0, at);
    result.append(reference.length > 0 ? reference.characters : "&", spelling.joint_origin());
    rest = rest.part(at + spelling.size());
  }
  return result += rest;
}

/// From a tag or a comment that is not closed, all the rest stays.
Value strip_tags(Self self, Given /*none*/) {
  Text rest = str(self);
  Text kept;
  for (size_t start = 0; (start = rest.find("<")) != std::string_view::npos;) {
    const bool is_comment = rest.view().substr(start).starts_with("<!--");
    const Text closing = is_comment ? "-->" : ">";
    const size_t end = rest.find(closing, start + (is_comment ? 4 : 1));
    if (end == std::string_view::npos) break;
    kept += rest.part(0, start);
    rest = rest.part(end + closing.size());
  }
  return unescaped(join(" ", call_method(kept + rest, "split").list()->items));
}

Text percent_encoded(const Value& value, bool is_in_query) {
  return marked(str(value), false).translated([&](char32_t code, std::string_view bytes) -> std::string {
    if (is_ascii_alphanumeric(code) || contains(is_in_query ? "_.-~" : "_.-~/", bytes)) return std::string(bytes);
    if (code == ' ' && is_in_query) return "+";
    Sandbox::spend(2 * bytes.size());
    std::string encoded;
    for (const char byte : bytes) encoded += fmt::format("%{:02X}", static_cast<uint8_t>(byte));
    return encoded;
  });
}

Value url_encode(Self self, Given /*none*/) {
  if (self.dict() == nullptr && self.list() == nullptr) return percent_encoded(self, false);
  Values fields = self.dict() != nullptr ? self.dict()->pairs() : self.list()->items;
  for (Value& field : fields) {
    const auto [name, value] = key_and_value(field);
    field = percent_encoded(name, true) + "=" + percent_encoded(value, true);
  }
  return join("&", fields);
}

Value xml_attributes(Self self, Given given) {
  const bool starts_with_space = given.take("autospace", true).truth();
  Text result;
  for (const auto& [key, value] : self.as_dict().entries) {
    Sandbox::spend();
    if (value.is<None>() || value.is<Undefined>()) continue;
    const Text& name = key.as_text();
    Sandbox::spend(name.size());
    require(name.view().find_first_of(" \t\n\v\f\r/>=") == std::string_view::npos,
            "the attribute name '{}' has a space, '/', '>' or '='", name.view());
    result.append(starts_with_space || !result.empty() ? " " : "") += escaped(name);
    (result.append("=\"") += escaped(str(value))).append("\"");
  }
  return result;
}

}  // namespace

Builtin find_web_filter(std::string_view name) {
  static const Builtins filters{
      {"striptags", strip_tags},
      {"urlencode", url_encode},
      {"urlize", urlize},
      {"xmlattr", xml_attributes},
  };
  return find_in(filters, name);
}

}  // namespace frit::llm::jinja
