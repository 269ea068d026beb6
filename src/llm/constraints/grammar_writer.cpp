#include "llm/constraints/grammar_writer.hpp"

#include <fmt/format.h>

#include "core/fail.hpp"
#include "llm/constraints/prepared_regex.hpp"

namespace frit::llm {

std::string GrammarWriter::new_name(std::string_view hint) {
  constexpr size_t kLongestHint = 48;
  std::string name = prefix_;
  for (const char c : hint.substr(hint.size() - std::min(hint.size(), kLongestHint)))
    name += (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ? c : '.';
  return fmt::format("{}-{}", name, ++names_);
}

void GrammarWriter::define(std::string_view name, std::string_view body) {
  constexpr size_t kMaxGrammarBytes = 4 << 20;
  text_ += fmt::format("{} ::= {}\n", name, body);
  require(text_.size() <= kMaxGrammarBytes, "its grammar is above the limit of {} bytes", kMaxGrammarBytes);
}

std::string GrammarWriter::rule(std::string_view hint, const std::string& body) {
  std::string& name = names_by_body_[body];
  if (name.empty()) define(name = new_name(hint), body);
  return name;
}

std::string literal_expression(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<uint8_t>(c) < ' ' ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return result + '"';
}

std::string choice_expression(const std::vector<std::string>& alternatives) {
  return fmt::format("({})", fmt::join(alternatives, " | "));
}

std::string repeat_expression(std::string_view item, int64_t least, std::optional<int64_t> most) {
  if (most == 0) return R"("")";
  return fmt::format("({}){{{},{}}}", item, least, most ? std::to_string(*most) : "");
}

std::string regex_expression(std::string_view regex, bool in_json_string) {
  // With flags, even none, a dot does not match a line break.
  return fmt::format(R"(Regex({}, json_string={}, flags=""))", literal_expression(prepare_regex(regex).text),
                     in_json_string);
}

std::string text_without_expression(std::vector<std::string> markers) {
  markers.emplace_back(kControlPrefix.substr(1));
  for (std::string& marker : markers) marker = literal_expression(marker);
  return fmt::format("TagDispatch(excludes=({}))", fmt::join(markers, ", "));
}

}  // namespace frit::llm
