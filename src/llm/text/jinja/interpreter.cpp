#include "llm/text/jinja/interpreter.hpp"

#include <algorithm>

#include "io/utf8.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/loop.hpp"
#include "llm/text/jinja/printing.hpp"
#include "llm/text/normalize.hpp"

namespace frit::llm::jinja {
namespace {

/// Each pass of a loop, call of a macro and captured block has one. `if` has none.
struct Scope {
  explicit Scope(std::shared_ptr<Scope> around, Dict own = {}) : outer(std::move(around)), variables(std::move(own)) {}

  std::shared_ptr<Scope> outer;
  Dict variables;
};
using SharedScope = std::shared_ptr<Scope>;

class Function final : public Object {
 public:
  explicit Function(std::function<Value(Arguments&)> body) : body_(std::move(body)) {}
  Value call(Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(Arguments&)> body_;
};

bool mentions(const Node& node, std::string_view name) {
  const Sandbox::Level level;
  return (node.kind == Node::Kind::variable && node.name() == name) ||
         std::ranges::any_of(node.children, [&](const Node& child) { return mentions(child, name); });
}

class Interpreter {
 public:
  explicit Interpreter(int& line) : line_(line) {}

  /// The text of a body in a new scope.
  Text capture(const Node& body, const SharedScope& outer) {
    Text text;
    run(body, make<Scope>(outer), text);
    return text;
  }

 private:
  using Kind = Node::Kind;
  enum class Flow : uint8_t { on, next_pass, out_of_loop };

  Flow run(const Node& node, const SharedScope& scope, Text& out) {
    const Sandbox::Level level;
    line_ = node.line;
    switch (node.kind) {
      case Kind::print: out += str(evaluate(node[0], scope)); return Flow::on;
      case Kind::assign: assign(node[0], evaluate(node[1], scope), scope); return Flow::on;
      case Kind::branches: {
        size_t at = 0;
        while (at + 1 < node.children.size() && !evaluate(node[at], scope).truth()) at += 2;
        return run(node[std::min(at + 1, node.children.size() - 1)], scope, out);
      }
      case Kind::loop: return run_loop(node, evaluate(node[1], scope), scope, 0, out);
      case Kind::with: {
        const auto inner = make<Scope>(scope);
        for (size_t i = 0; i + 1 < node.children.size(); ++i) assign(node[i][0], evaluate(node[i][1], scope), inner);
        return run(node.children.back(), inner, out);
      }
      case Kind::leave_loop: return node.value.truth() ? Flow::out_of_loop : Flow::next_pass;
      default:
        for (const Node& statement : node.children) {
          if (const Flow flow = run(statement, scope, out); flow != Flow::on) return flow;
        }
        return Flow::on;
    }
  }

  void assign(const Node& target, const Value& value, const SharedScope& scope) {
    const Sandbox::Level level;
    line_ = target.line;
    if (target.kind == Kind::variable) return scope->variables.set(target.value, value);
    if (target.kind == Kind::attribute) {
      const Value owner = evaluate(target[0], scope);
      if (owner.object() == nullptr || owner.object()->members() == nullptr) owner.fail_to_be("a namespace");
      return owner.object()->members()->set(target.value, value);
    }
    const auto list = value.items();
    require(list->items.size() == target.children.size(), "there are {} values for {} names", list->items.size(),
            target.children.size());
    for (size_t i = 0; i < list->items.size(); ++i) assign(target[i], list->items[i], scope);
  }

  /// The items that pass the loop's condition.
  std::shared_ptr<const List> chosen_items(const Node& node, const Value& iterable, const SharedScope& scope) {
    auto all = iterable.items();
    if (!node[2]) return all;
    const auto inner = make<Scope>(scope);
    Values chosen;
    for (const Value& each : all->items) {
      assign(node[0], each, inner);
      if (evaluate(node[2], inner).truth()) chosen.push_back(each);
    }
    return Value(std::move(chosen)).items();
  }

  Flow run_loop(const Node& node, const Value& iterable, const SharedScope& scope, int64_t depth, Text& out) {
    const auto loop = make<Loop>(chosen_items(node, iterable, scope), depth);
    if (node.value.truth()) {
      loop->recurse = [this, &node, outer = kept(scope), depth](const Value& items) {
        Text text;
        run_loop(node, items, *outer, depth + 1, text);
        return text;
      };
    }
    // Jinja runs `else` unless some pass has reached the end of the body.
    bool has_finished_pass = false;
    while (const Value* each = loop->advance()) {
      const auto inner = make<Scope>(scope, Dict{{{loop_name_, Value(loop)}}});
      assign(node[0], *each, inner);
      const Flow flow = run(node[3], inner, out);
      has_finished_pass = has_finished_pass || flow == Flow::on;
      if (flow == Flow::out_of_loop) break;
    }
    return has_finished_pass ? Flow::on : run(node[4], make<Scope>(scope), out);
  }

  /// A function's scope may come to hold the function.
  static const SharedScope* kept(const SharedScope& scope) { return Sandbox::keep(make<SharedScope>(scope)); }

  Value macro(const Node& node, const SharedScope& scope) {
    const bool takes_rest = mentions(node[1], "varargs");
    const bool takes_keywords = mentions(node[1], "kwargs");
    const bool takes_caller = mentions(node[1], "caller");
    Sandbox::take(sizeof(Function));
    return {make<Function>([=, this, &node, outer = kept(scope)](Arguments& arguments) {
      const auto inner = make<Scope>(*outer);
      Dict& variables = inner->variables;
      Vector<const Node*> missing;
      for (const Node& parameter : node[0].children) {
        const std::optional<Value> given = arguments.take_if_given(parameter.name());
        variables.set(parameter.value, given.value_or(Undefined{parameter.value.as_text()}));
        if (!given) missing.push_back(&parameter);
      }
      for (const Node* parameter : missing) variables.set(parameter->value, evaluate((*parameter)[0], inner));
      if (takes_caller && variables.find_name("caller") == nullptr)
        variables.set("caller", arguments.take_named("caller").value_or(Undefined{"caller"}));
      if (takes_rest) variables.set("varargs", {arguments.take_rest(), ListKind::tuple});
      if (takes_keywords) variables.set("kwargs", arguments.take_named_rest());
      arguments.finish();
      return capture(node[1], inner);
    })};
  }

  static Value look_up(const Node& variable, const SharedScope& innermost) {
    for (const Scope* scope = innermost.get(); scope != nullptr; scope = scope->outer.get()) {
      if (const Value* found = scope->variables.find_name(variable.name())) return *found;
      Sandbox::spend_on_bytes(32);
    }
    const Builtin function = find_function(variable.name());
    return function != nullptr ? bind(function, {}) : Undefined{variable.value.as_text()};
  }

  /// Those after the node's first child.
  Arguments arguments_of(const Node& node, const SharedScope& scope) {
    Arguments arguments;
    for (const Node& each : std::span(node.children).subspan(1)) {
      const Value value = evaluate(each.kind == Kind::keyword || each.kind == Kind::spread ? each[0] : each, scope);
      if (each.kind == Kind::keyword) {
        arguments.named.set(each.value, value);
      } else if (each.kind != Kind::spread) {
        arguments.positional.push_back(value);
      } else if (each.value.truth()) {
        for (const auto& [name, given] : value.as_dict().entries) arguments.named.set(name.as_text(), given);
      } else {
        std::ranges::copy(value.items()->items, std::back_inserter(arguments.positional));
      }
    }
    line_ = node.line;
    return arguments;
  }

  Value call(const Node& node, const SharedScope& scope) {
    const Value function = evaluate(node[0], scope);
    if (function.object() == nullptr) function.fail_to_be("a function");
    Arguments arguments = arguments_of(node, scope);
    Value result = function.object()->call(arguments);
    line_ = node.line;
    arguments.finish();
    return result;
  }

  /// `text` stands for the innermost operand, which is absent.
  Value filter_text(const Node& filter, const Text& text, const SharedScope& scope) {
    const Sandbox::Level level;
    if (!filter) return text;
    const Value operand = filter_text(filter[0], text, scope);
    return apply_filter(filter.name(), operand, arguments_of(filter, scope));
  }

  bool compare(const Node& node, const SharedScope& scope) {
    Value left = evaluate(node[0], scope);
    for (const Node& link : std::span(node.children).subspan(1)) {
      const Value right = evaluate(link[1], scope);
      if (!binary(static_cast<Operator>(link.value.as_integer()), std::exchange(left, right), right).truth())
        return false;
    }
    return true;
  }

  Value collect(const Node& node, const SharedScope& scope) {
    Values parts;
    parts.reserve(node.children.size());
    for (const Node& child : node.children) parts.push_back(evaluate(child, scope));
    if (node.kind == Kind::slice) return slice(parts[0], parts[1], parts[2], parts[3]);
    if (node.kind != Kind::dict) return {std::move(parts), node.kind == Kind::list ? ListKind::list : ListKind::tuple};
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) dict.set(parts[i], parts[i + 1]);
    return dict;
  }

  Value evaluate(const Node& node, const SharedScope& scope) {
    const Sandbox::Level level;
    line_ = node.line;
    switch (node.kind) {
      case Kind::constant: return node.value;
      case Kind::variable: return look_up(node, scope);
      case Kind::list:
      case Kind::tuple:
      case Kind::dict:
      case Kind::slice: return collect(node, scope);
      case Kind::call: return call(node, scope);
      case Kind::comparison: return compare(node, scope);
      case Kind::capture: return filter_text(node[0], capture(node[1], scope), scope);
      case Kind::macro: return macro(node, scope);
      default: return operate(node, evaluate(node[0], scope), scope);
    }
  }

  /// An expression whose first child is its first operand.
  Value operate(const Node& node, const Value& first, const SharedScope& scope) {
    switch (node.kind) {
      case Kind::attribute: return attribute(first, node.value.as_text());
      case Kind::item: return item(first, evaluate(node[1], scope));
      case Kind::filter: return apply_filter(node.name(), first, arguments_of(node, scope));
      case Kind::test: return apply_test(node.name(), first, arguments_of(node, scope));
      case Kind::negative: return negated(first);
      case Kind::negation: return !first.truth();
      case Kind::binary: return binary(static_cast<Operator>(node.value.as_integer()), first, evaluate(node[1], scope));
      case Kind::conditional: return evaluate(node[first.truth() ? 1 : 2], scope);
      default: return first.truth() == (node.kind == Kind::conjunction) ? evaluate(node[1], scope) : first;
    }
  }

  int& line_;
  const Value loop_name_ = "loop";
};

auto with_line(const auto& body) {
  int line = 1;
  try {
    return body(line);
  } catch (const Error& error) {
    // It may quote a name or a message of any length.
    constexpr size_t kShown = 1000;
    std::string cause(std::string_view(error.what()).substr(0, kShown));
    fail(error.kind(), "line {}: {}", line, io::take_characters(cause, false));
  }
}

}  // namespace

Template::Template(std::string_view source) {
  constexpr size_t kLongest = 1 << 20;
  require(source.size() <= kLongest, "it has {} bytes, above the limit of {}", source.size(), kLongest);
  io::require_utf8(source);
  std::string lines = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (lines.ends_with('\n')) lines.pop_back();
  root_ = with_line([&](int& line) { return parse(lines, line); });
}

Text Template::render(const Dict& variables) const {
  return with_line([&](int& line) { return Interpreter(line).capture(root_, make<Scope>(nullptr, variables)); });
}

}  // namespace frit::llm::jinja
