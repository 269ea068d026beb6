#pragma once

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

struct Lexeme {
  /// `data` is text between tags, and a `symbol` an operator, a bracket, or a tag's start or end such as "{%".
  enum class Kind : uint8_t { data, name, constant, symbol, end };

  Kind kind;
  int line;
  /// A name's or a symbol's spelling.
  std::string_view spelling{};
  Value value{};
};

/// With Jinja's `trim_blocks` and `lstrip_blocks`. `source` has only "\n" between its lines, and outlives the result.
/// `line` follows the work, for an error's sake.
Vector<Lexeme> lex(const Text& source, int& line);

}  // namespace frit::llm::jinja
