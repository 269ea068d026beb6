// Writing GBNF, in XGrammar's dialect.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

class GrammarWriter {
 public:
  /// The names that it makes start with `prefix`, so that its rules can join another writer's.
  explicit GrammarWriter(std::string prefix) : prefix_(std::move(prefix)) {}

  /// A name that is not in use. It recalls `hint` in errors.
  std::string new_name(std::string_view hint);
  void define(std::string_view name, std::string_view body);
  /// The name of a rule with this body, which is written only once.
  std::string rule(std::string_view hint, const std::string& body);

  const std::string& text() const { return text_; }

 private:
  std::string prefix_;
  std::string text_;
  std::map<std::string, std::string> names_by_body_;
  int64_t names_ = 0;
};

std::string literal_expression(std::string_view text);
/// Any one of the alternatives, in parentheses.
std::string choice_expression(const std::vector<std::string>& alternatives);
std::string repeat_expression(std::string_view item, int64_t least, std::optional<int64_t> most);
/// What the regex matches in full. In a JSON string, only the characters that need no escape.
std::string regex_expression(std::string_view regex, bool in_json_string = false);
/// Any text that has none of the markers, and no control token.
std::string text_without_expression(std::vector<std::string> markers);

/// For XGrammar, a control token's spelling starts with these bytes. UTF-8 never has the first, so no literal, class or
/// regex matches it, but `Token(id)` does. Free text can be told to exclude the second.
inline constexpr std::string_view kControlPrefix = "\xFF\x01";

}  // namespace frit::llm
