// XGrammar's parsers, behind frit's limits and errors.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace xgrammar {
class CompiledGrammar;
class GrammarCompiler;
}  // namespace xgrammar

namespace frit::llm {

/// What XGrammar throws, or warns that it ignores, becomes a value error.
void call_xgrammar(const std::function<void()>& body);

/// Refuses a grammar that is too large or too deep, or has a rule that never ends.
xgrammar::CompiledGrammar compile_checked(xgrammar::GrammarCompiler& compiler, const std::string& text,
                                          const std::string& root);

/// Refuses a regex that is not supported, or that matches nothing without a character that JSON escapes.
void check_json_pattern(const std::string& regex);

struct NumberBound {
  double value;
  bool is_exclusive;
};

// Regexes for the numerals in a range.

std::string integer_range_regex(int64_t least, int64_t most);
/// They have at most six decimals. Nothing if none is in the range.
std::optional<std::string> decimal_range_regex(NumberBound least, NumberBound most);

}  // namespace frit::llm
