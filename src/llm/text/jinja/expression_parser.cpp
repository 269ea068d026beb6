#include "llm/text/jinja/expression_parser.hpp"

namespace frit::llm::jinja {

const Lexeme& ExpressionParser::take() {
  const Lexeme& taken = peek();
  ++next_;
  line_ = taken.line;
  return taken;
}

bool ExpressionParser::sees(std::string_view spelling, size_t ahead) const {
  const Lexeme& next = peek(ahead);
  return (next.kind == Lexeme::Kind::name || next.kind == Lexeme::Kind::symbol) && next.spelling == spelling;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!sees(spelling)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) fail_to_find(fmt::format("'{}'", spelling));
}

Value ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::name) fail_to_find("a name");
  return take().value;
}

void ExpressionParser::fail_to_find(std::string_view expected) {
  const std::string_view found = take().spelling;
  require(!found.empty(), "the template ends, expected {}", expected);
  fail(ErrorKind::value, "found '{}', expected {}", found, expected);
}

Node ExpressionParser::node(Kind kind, Value value, Vector<Node> children) const {
  constexpr int kMostHeight = 300;
  int height = 0;
  for (const Node& child : children) height = std::max(height, child.height + 1);
  require(height <= kMostHeight, "it nests deeper than the limit of {}", kMostHeight);
  return {kind, !children.empty() && children[0] ? children[0].line : line_, height, std::move(value),
          std::move(children)};
}

Node ExpressionParser::tuple(Node (ExpressionParser::*each)()) {
  Vector<Node> items = nodes((this->*each)());
  if (!sees(",")) return std::move(items[0]);
  while (accept(",") && !sees(")") && !sees("%}") && !sees("}}") && !sees("in") && !sees("="))
    items.push_back((this->*each)());
  return node(Kind::tuple, {}, std::move(items));
}

Node ExpressionParser::expression() {
  const Sandbox::Level level;
  Node result = disjunction();
  while (accept("if")) {
    Node condition = disjunction();
    Node otherwise = accept("else") ? expression() : node(Kind::constant);
    result = node(Kind::conditional, {}, nodes(std::move(condition), std::move(result), std::move(otherwise)));
  }
  return result;
}

Node ExpressionParser::disjunction() {
  Node result = conjunction();
  while (accept("or")) result = node(Kind::disjunction, {}, nodes(std::move(result), conjunction()));
  return result;
}

Node ExpressionParser::conjunction() {
  Node result = negation();
  while (accept("and")) result = node(Kind::conjunction, {}, nodes(std::move(result), negation()));
  return result;
}

Node ExpressionParser::negation() {
  const Sandbox::Level level;
  return accept("not") ? node(Kind::negation, {}, nodes(negation())) : comparison();
}

std::optional<Operator> ExpressionParser::accept_any(std::span<const Spelling> spellings) {
  for (const auto& [spelling, op] : spellings) {
    if (accept(spelling)) return op;
  }
  return std::nullopt;
}

Node ExpressionParser::comparison() {
  using enum Operator;
  static constexpr Spelling kSpellings[]{{"==", equal},  {"!=", not_equal},     {"<", less}, {"<=", less_equal},
                                         {">", greater}, {">=", greater_equal}, {"in", in}};
  Vector<Node> operands = nodes(arithmetic(0));
  while (true) {
    const bool is_negated = sees("in", 1) && accept("not");
    const std::optional<Operator> op = accept_any(kSpellings);
    if (!op) break;
    operands.push_back(node(Kind::binary, static_cast<int>(is_negated ? not_in : *op), nodes(Node(), arithmetic(0))));
  }
  return operands.size() == 1 ? std::move(operands[0]) : node(Kind::comparison, {}, std::move(operands));
}

Node ExpressionParser::arithmetic(size_t level) {
  using enum Operator;
  static const std::vector<std::vector<Spelling>> levels{
      {{"+", add}, {"-", subtract}},
      {{"~", concatenate}},
      {{"*", multiply}, {"/", divide}, {"//", floor_divide}, {"%", remainder}},
      {{"**", power}}};
  if (level == levels.size()) return unary(true);
  const Sandbox::Level deeper;
  Node result = arithmetic(level + 1);
  while (const std::optional<Operator> op = accept_any(levels[level]))
    result = node(Kind::binary, static_cast<int>(*op), nodes(std::move(result), arithmetic(level + 1)));
  return result;
}

Node ExpressionParser::unary(bool takes_filters) {
  const Sandbox::Level level;
  const auto negative = [&](Node operand) { return node(Kind::negative, {}, nodes(std::move(operand))); };
  Node result = postfix(accept("-")   ? negative(unary(false))
                        : accept("+") ? negative(negative(unary(false)))
                                      : primary());
  while (takes_filters && (sees("|") || sees("is") || sees("("))) {
    if (sees("(")) {
      result = node(Kind::call, {}, with_arguments(std::move(result)));
    } else {
      result = accept("is") ? test(std::move(result)) : filters(std::move(result));
    }
  }
  return result;
}

void ExpressionParser::listed(std::string_view closing, const std::function<void()>& each) {
  while (!accept(closing)) {
    each();
    if (!sees(closing)) expect(",");
  }
}

Node ExpressionParser::primary() {
  const Sandbox::Level level;
  if (accept("true") || accept("True")) return node(Kind::constant, true);
  if (accept("false") || accept("False")) return node(Kind::constant, false);
  if (accept("none") || accept("None")) return node(Kind::constant, None());
  if (peek().kind == Lexeme::Kind::name) return node(Kind::variable, take().value);
  if (peek().kind == Lexeme::Kind::constant) {
    Value constant = take().value;
    while (constant.is<Text>() && peek().kind == Lexeme::Kind::constant && peek().value.is<Text>())
      constant = constant.as_text() + take().value.as_text();
    return node(Kind::constant, constant);
  }
  if (accept("(")) {
    Node inside = sees(")") ? node(Kind::tuple) : tuple();
    expect(")");
    return inside;
  }
  const bool is_dict = accept("{");
  if (!is_dict && !accept("[")) fail_to_find("an expression");
  Vector<Node> items;
  listed(is_dict ? "}" : "]", [&] {
    items.push_back(expression());
    if (!is_dict) return;
    expect(":");
    items.push_back(expression());
  });
  return node(is_dict ? Kind::dict : Kind::list, {}, std::move(items));
}

Node ExpressionParser::postfix(Node operand) {
  while (true) {
    if (sees("(")) {
      operand = node(Kind::call, {}, with_arguments(std::move(operand)));
    } else if (accept("[")) {
      operand = subscript(std::move(operand));
    } else if (!accept(".")) {
      return operand;
    } else if (peek().value.is<int64_t>()) {
      operand = node(Kind::item, {}, nodes(std::move(operand), node(Kind::constant, take().value)));
    } else {
      operand = node(Kind::attribute, expect_name(), nodes(std::move(operand)));
    }
  }
}

Node ExpressionParser::subscript(Node operand) {
  const auto bound = [&] { return sees(":") || sees("]") ? node(Kind::constant, None()) : expression(); };
  Vector<Node> parts = nodes(std::move(operand), sees(":") ? bound() : tuple());
  const bool is_slice = accept(":");
  if (is_slice) {
    parts.push_back(bound());
    parts.push_back(accept(":") ? bound() : node(Kind::constant, None()));
  }
  expect("]");
  return node(is_slice ? Kind::slice : Kind::item, {}, std::move(parts));
}

Vector<Node> ExpressionParser::with_arguments(Node operand) {
  Vector<Node> all = nodes(std::move(operand));
  if (!accept("(")) return all;
  listed(")", [&] {
    if (sees("*") || sees("**")) {
      const bool is_dict = take().spelling == "**";
      all.push_back(node(Kind::spread, is_dict, nodes(expression())));
    } else if (sees("=", 1)) {
      const Value name = expect_name();
      take();
      all.push_back(node(Kind::keyword, name, nodes(expression())));
    } else {
      all.push_back(expression());
    }
  });
  return all;
}

Node ExpressionParser::filter(Node operand) {
  const Value name = expect_name();
  const int line = line_;
  Node result = node(Kind::filter, name, with_arguments(std::move(operand)));
  result.line = line;
  return result;
}

Node ExpressionParser::filters(Node operand) {
  while (accept("|")) operand = filter(std::move(operand));
  return operand;
}

Node ExpressionParser::test(Node operand) {
  const bool is_negated = accept("not");
  const Value name = expect_name();
  // A single argument needs no brackets.
  const bool is_word = peek().kind == Lexeme::Kind::name && !sees("else") && !sees("or") && !sees("and");
  const bool is_bare = is_word || peek().kind == Lexeme::Kind::constant || sees("[") || sees("{");
  Node result = node(Kind::test, name,
                     is_bare ? nodes(std::move(operand), postfix(primary())) : with_arguments(std::move(operand)));
  return is_negated ? node(Kind::negation, {}, nodes(std::move(result))) : std::move(result);
}

}  // namespace frit::llm::jinja
