#include "llm/constraints/prepared_regex.hpp"

#include <vector>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit::llm {
namespace {

/// How many copies XGrammar makes for a repeat such as {2,5}.
int64_t unrolled_copies(std::string_view repeat) {
  int64_t copies = 1;
  int64_t number = 0;
  for (const char c : repeat) {
    number = c >= '0' && c <= '9' ? std::min(number * 10 + c - '0', kLongestUnrolled + 1) : 0;
    copies = std::max(copies, number);
  }
  return copies > kLongestUnrolled ? 1 : copies;
}

/// The length of the class, the escape or the character that `text` starts with.
size_t regex_item_length(std::string_view text) {
  if (text.starts_with('[')) return closing_of(text, 0, ']') + 1;
  if (text.starts_with("\\u{")) return closing_of(text, 0, '}') + 1;
  if (text.starts_with("\\u")) return 6;
  if (text.starts_with("\\x")) return 4;
  if (text.starts_with("\\c")) return 3;
  const size_t backslash = text.starts_with('\\') && text.size() > 1 ? 1 : 0;
  return backslash + std::max<size_t>(io::first_character(text.substr(backslash)).length, 1);
}

}  // namespace

PreparedRegex prepare_regex(std::string_view regex) {
  constexpr int64_t kMaxRegexSize = 2'000;
  constexpr size_t kMaxRegexBytes = 200'000;
  /// How far the result had come where an item began.
  struct Mark {
    size_t bytes = 0;
    int64_t size = 0;
  };
  PreparedRegex result;
  std::vector<Mark> groups;
  Mark item;
  // A question mark then makes a repeat lazy, or opens a group's modifier.
  bool keeps_question_mark = true;
  while (!regex.empty()) {
    const char first = regex[0];
    const std::string_view next =
        regex.substr(0, first == '{' ? closing_of(regex, 0, '}') + 1 : regex_item_length(regex));
    regex.remove_prefix(next.size());
    std::string written(next);
    if (first == '(') {
      groups.push_back({result.text.size(), result.size++});
      require_shallow(groups.size());
    } else if (first == ')' && !groups.empty()) {
      item = groups.back();
      groups.pop_back();
    } else if (first == '{') {
      const size_t comma = next.find(',');
      const bool is_open =
          comma != std::string_view::npos && next.find_first_of("0123456789", comma) == std::string_view::npos;
      if (is_open) written = fmt::format("{}}}{}*", next.substr(0, comma), result.text.substr(item.bytes));
      result.size += (result.size - item.size) * (unrolled_copies(next) - (is_open ? 0 : 1));
    } else if (first == '?') {
      if (!keeps_question_mark) written = "{0,1}";
    } else if (first != '*' && first != '+') {
      item = {result.text.size(), result.size++};
    }
    keeps_question_mark = std::string_view("({?*+").find(first) != std::string_view::npos;
    result.text += written;
    require(result.size <= kMaxRegexSize && result.text.size() <= kMaxRegexBytes,
            "with its repeats written out, a regex is above the limit of {} items or {} bytes", kMaxRegexSize,
            kMaxRegexBytes);
  }
  return result;
}

size_t closing_of(std::string_view text, size_t at, char closing) {
  for (++at; at < text.size() && text[at] != closing; ++at) at += text[at] == '\\' ? 1 : 0;
  return at;
}

void require_shallow(size_t parentheses) {
  constexpr size_t kMaxParentheses = 100;
  require(parentheses <= kMaxParentheses, "its parentheses are nested more than {} deep", kMaxParentheses);
}

}  // namespace frit::llm
