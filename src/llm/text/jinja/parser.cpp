// Statements. Several are made of others: a macro is assigned to its name, and a filter block prints a capture.
#include <algorithm>

#include "llm/text/jinja/expression_parser.hpp"

namespace frit::llm::jinja {
namespace {

class Parser : ExpressionParser {
 public:
  Parser(const Text& source, int& line) : ExpressionParser(source, line) {}

  /// Up to the name of one of the closing tags, or without any to the template's end.
  Node body(std::initializer_list<std::string_view> closings) {
    const Sandbox::Level level;
    Vector<Node> statements;
    const auto closes = [&](std::string_view name) { return sees("{%") && sees(name, 1); };
    while (std::ranges::none_of(closings, closes)) {
      if (peek().kind == Lexeme::Kind::end) {
        if (closings.size() == 0) break;
        fail_to_find(fmt::format("'{}'", *std::rbegin(closings)));
      }
      if (peek().kind == Lexeme::Kind::data) {
        if (const Value text = take().value; text.truth()) statements.push_back(print(node(Kind::constant, text)));
      } else {
        const bool is_statement = take().spelling == "{%";
        statements.push_back(is_statement ? statement() : print(tuple()));
        expect(is_statement ? "%}" : "}}");
      }
    }
    take();
    return node(Kind::body, {}, std::move(statements));
  }

 private:
  Node print(Node expression) const { return node(Kind::print, {}, nodes(std::move(expression))); }

  /// The end of the opening tag, and what it holds.
  Node block(std::initializer_list<std::string_view> closings) {
    accept(":");
    expect("%}");
    return body(closings);
  }
  Node block(std::string_view closing) {
    Node inside = block({closing});
    take();
    return inside;
  }
  /// A block whose text is a value, and which `break` cannot leave.
  Node closed_block(std::string_view closing) {
    const int outer = std::exchange(loops_, 0);
    Node inside = block(closing);
    loops_ = outer;
    return inside;
  }
  Node capture(Node filters, std::string_view closing) {
    return node(Kind::capture, {}, nodes(std::move(filters), closed_block(closing)));
  }

  /// All but the end of its last tag.
  Node statement() {
    const Value keyword = expect_name();
    const std::string_view name = keyword.as_text().view();
    if (name == "if") return branches();
    if (name == "for") return loop();
    if (name == "set") return assignment();
    if (name == "with") return with();
    if (name == "call") return call();
    if (name == "filter") return print(capture(filters(filter({})), "endfilter"));
    if (name == "generation") return print(capture({}, "endgeneration"));
    if (name == "macro") {
      Node target = node(Kind::variable, expect_name());
      Node inputs = parameters();
      Node macro = node(Kind::macro, target.value, nodes(std::move(inputs), closed_block("endmacro")));
      return node(Kind::assign, {}, nodes(std::move(target), std::move(macro)));
    }
    require(name == "break" || name == "continue", "the tag '{}' is unknown, or out of place", name);
    require(loops_ > 0, "'{}' is outside a loop", name);
    return node(Kind::leave_loop, name == "break");
  }

  Node branches() {
    Vector<Node> parts;
    std::string_view next = "elif";
    for (; next == "elif"; next = take().spelling) {
      parts.push_back(tuple(&ExpressionParser::disjunction));
      parts.push_back(block({"elif", "else", "endif"}));
    }
    parts.push_back(next == "else" ? block("endif") : node(Kind::body));
    return node(Kind::branches, {}, std::move(parts));
  }

  static void require_target(const Node& target) {
    const Sandbox::Level level;
    require(target.kind == Kind::variable || target.kind == Kind::tuple, "only names can be assigned to");
    std::ranges::for_each(target.children, require_target);
  }
  Node target() {
    Node names = tuple(&ExpressionParser::primary);
    require_target(names);
    return names;
  }

  Node loop() {
    Vector<Node> parts = nodes(target());
    expect("in");
    parts.push_back(tuple(&ExpressionParser::disjunction));
    parts.push_back(accept("if") ? expression() : Node());
    const bool is_recursive = accept("recursive");
    ++loops_;
    parts.push_back(block({"else", "endfor"}));
    --loops_;
    parts.push_back(take().spelling == "else" ? block("endfor") : node(Kind::body));
    return node(Kind::loop, is_recursive, std::move(parts));
  }

  Node assignment() {
    Node names = sees(".", 1) ? node(Kind::variable, expect_name()) : target();
    if (accept(".")) names = node(Kind::attribute, expect_name(), nodes(std::move(names)));
    Node value = accept("=") ? tuple() : capture(filters({}), "endset");
    return node(Kind::assign, {}, nodes(std::move(names), std::move(value)));
  }

  Node with() {
    Vector<Node> parts;
    while (!sees("%}")) {
      if (!parts.empty()) expect(",");
      Node names = target();
      expect("=");
      parts.push_back(node(Kind::assign, {}, nodes(std::move(names), expression())));
    }
    parts.push_back(block("endwith"));
    return node(Kind::with, {}, std::move(parts));
  }

  Node parameters() {
    Vector<Node> all;
    expect("(");
    while (!accept(")")) {
      if (!all.empty()) expect(",");
      const Value name = expect_name();
      all.push_back(node(Kind::keyword, name,
                         nodes(accept("=") ? expression() : node(Kind::constant, Undefined{name.as_text()}))));
    }
    return node(Kind::list, {}, std::move(all));
  }

  /// The block becomes a macro, which the call gets as `caller`.
  Node call() {
    Node inputs = sees("(") ? parameters() : node(Kind::list);
    Node called = expression();
    require(called.kind == Kind::call, "'call' needs a call");
    Node caller = node(Kind::macro, "caller", nodes(std::move(inputs), closed_block("endcall")));
    called.children.push_back(node(Kind::keyword, "caller", nodes(std::move(caller))));
    return print(node(Kind::call, {}, std::move(called.children)));
  }

  int loops_ = 0;
};

}  // namespace

Node parse(const Text& source, int& line) { return Parser(source, line).body({}); }

}  // namespace frit::llm::jinja
