// One pass over a regex, before XGrammar gets it.
#pragma once

#include <string>
#include <string_view>

namespace frit::llm {

/// XGrammar writes out a repeat up to this count, and counts a longer one as it runs.
inline constexpr int64_t kLongestUnrolled = 128;

struct PreparedRegex {
  std::string text;
  /// In characters and classes, once repeats are written out.
  int64_t size = 0;
};

/// Refuses a regex that is too large or too deep, and spells `x?` as `x{0,1}` and `x{2,}` as `x{2}x*`. For the short
/// forms XGrammar builds wrong automata: its `(ab+)?` matches "b".
PreparedRegex prepare_regex(std::string_view regex);

/// Where the string or the class that opens at `at` closes. A backslash escapes.
size_t closing_of(std::string_view text, size_t at, char closing);
void require_shallow(size_t parentheses);

}  // namespace frit::llm
