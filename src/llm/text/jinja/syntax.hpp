// A template as a tree.
#pragma once

#include "llm/text/jinja/operators.hpp"

namespace frit::llm::jinja {

struct Node {
  /// Each is followed by its children. `value` holds a constant, a name or an operator's number.
  enum class Kind : uint8_t {
    absent,
    constant,
    variable,
    list,         ///< items
    tuple,        ///< items
    dict,         ///< keys and values in turn
    attribute,    ///< object
    item,         ///< object, key
    slice,        ///< object, start, stop, step
    call,         ///< function, arguments
    filter,       ///< operand, arguments. In a block's filter the innermost operand is absent
    test,         ///< operand, arguments
    keyword,      ///< an argument or a parameter with a name: value
    spread,       ///< `*list` or, if `value` is true, `**dict`
    negative,     ///< operand
    negation,     ///< operand
    binary,       ///< left, right
    comparison,   ///< first operand, then for each further one a `binary` whose left is absent
    conjunction,  ///< left, right
    disjunction,  ///< left, right
    conditional,  ///< condition, then, else

    body,        ///< statements
    print,       ///< expression
    branches,    ///< conditions and bodies in turn, and last the body of `else`
    loop,        ///< target, items, condition, body, body of `else`. `value` is whether it is recursive
    assign,      ///< target, expression
    capture,     ///< an expression for the text of a body: filter, body
    with,        ///< assignments, body
    macro,       ///< an expression: parameters as a `list` of `keyword`s, body
    leave_loop,  ///< `break` if `value` is true, and otherwise `continue`
  };

  std::string_view name() const { return value.as_text().view(); }
  const Node& operator[](size_t index) const { return children[index]; }
  explicit operator bool() const { return kind != Kind::absent; }

  Kind kind = Kind::absent;
  int line = 0;
  /// Of the tree below it. It is limited, so that walking the tree cannot overflow the stack.
  int height = 0;
  Value value{};
  Vector<Node> children{};
};

/// `line` follows the work, for an error's sake.
Node parse(const Text& source, int& line);

}  // namespace frit::llm::jinja
