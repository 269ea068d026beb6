#pragma once

#include <span>

#include "llm/text/jinja/lexer.hpp"
#include "llm/text/jinja/syntax.hpp"

namespace frit::llm::jinja {

/// Recursive descent, with a method for each level of Jinja's precedence.
class ExpressionParser {
 protected:
  using Kind = Node::Kind;

  ExpressionParser(const Text& source, int& line) : lexemes_(lex(source, line)), line_(line) { line_ = 1; }

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& take();
  /// These match a name or a symbol.
  bool sees(std::string_view spelling, size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Value expect_name();
  [[noreturn]] void fail_to_find(std::string_view expected);

  /// It has the line of its first child, or else that of the latest lexeme.
  Node node(Kind kind, Value value = {}, Vector<Node> children = {}) const;
  template <class... Children>
  static Vector<Node> nodes(Children&&... children) {
    Vector<Node> all;
    (all.push_back(std::forward<Children>(children)), ...);
    return all;
  }

  /// One expression, or several with commas between them.
  Node tuple(Node (ExpressionParser::*each)() = &ExpressionParser::expression);
  Node filter(Node operand);
  /// Any filters that follow.
  Node filters(Node operand);

 public:
  Node expression();
  /// An expression that is no conditional.
  Node disjunction();
  Node primary();

 private:
  using Spelling = std::pair<std::string_view, Operator>;

  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(size_t level);
  Node unary(bool takes_filters);
  Node postfix(Node operand);
  Node subscript(Node operand);
  Node test(Node operand);
  /// The operand, and the arguments in brackets if there are any.
  Vector<Node> with_arguments(Node operand);
  std::optional<Operator> accept_any(std::span<const Spelling> spellings);
  /// Calls `each` for the items up to the closing bracket.
  void listed(std::string_view closing, const std::function<void()>& each);

  Vector<Lexeme> lexemes_;
  size_t next_ = 0;
  int& line_;
};

}  // namespace frit::llm::jinja
