// The values of a template, which behave as Python's do. Only namespaces can change.
#pragma once

#include <optional>
#include <variant>

#include "llm/text/jinja/text.hpp"

namespace frit::llm::jinja {

class Arguments;
class Object;
class Value;
struct Dict;
struct List;
using Values = Vector<Value>;

/// What a missing variable, attribute or item gives. It prints as nothing, and iterates as an empty list.
struct Undefined {
  Text name{};
};

struct None {};

/// An iterator is what filters such as `map` give: it counts as true even when it is empty. A view is `dict.items()`.
enum class ListKind : uint8_t { list, tuple, iterator, view };

class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : held_(std::move(undefined)) {}
  Value(None none) : held_(none) {}
  Value(std::same_as<bool> auto truth) : held_(truth) {}
  Value(int number) : held_(int64_t{number}) {}
  Value(int64_t number) : held_(number) {}
  Value(double number) : held_(number) {}
  Value(Text text) : held_(std::move(text)) {}
  Value(const char* text) : held_(Text(text)) {}
  Value(Values items, ListKind kind = ListKind::list);
  Value(Dict dict);
  Value(std::shared_ptr<Object> object) : held_(std::move(object)) {}

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(held_);
  }
  // These give null for a value of another type.
  const Text* text() const { return std::get_if<Text>(&held_); }
  const List* list() const { return pointer<const List>(); }
  const Dict* dict() const { return pointer<const Dict>(); }
  Object* object() const { return pointer<Object>(); }
  /// As in Python, a boolean is an integer.
  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }

  // These fail for a value of another type.
  const Text& as_text() const;
  const Dict& as_dict() const;
  int64_t as_integer() const;
  double as_real() const;
  [[noreturn]] void fail_to_be(std::string_view expected) const;

  bool truth() const;
  int64_t length() const;
  /// What a loop goes through: a string's characters, or a dict's keys.
  std::shared_ptr<const List> items() const;
  std::string_view type_name() const;
  /// How many containers lie within each other. It is limited, so that releasing a value cannot overflow the stack.
  int depth() const;

 private:
  template <class T>
  T* pointer() const {
    const auto* shared = std::get_if<std::shared_ptr<T>>(&held_);
    return shared != nullptr ? shared->get() : nullptr;
  }

  std::variant<Undefined, None, bool, int64_t, double, Text, std::shared_ptr<const List>, std::shared_ptr<const Dict>,
               std::shared_ptr<Object>>
      held_;
};

bool operator==(const Value& left, const Value& right);
/// It fails for values that have no order.
bool operator<(const Value& left, const Value& right);

struct List {
  Values items;
  ListKind kind = ListKind::list;
  int depth = 1;
};

/// It keeps its keys in the order that they came in.
struct Dict {
  const Value* find(const Value& key) const;
  const Value* find_name(std::string_view name) const;
  void set(const Value& key, Value value);
  /// As tuples of a key and its value.
  Values pairs() const;

  Vector<std::pair<Value, Value>> entries{};
  int depth = 1;
};

/// Anything else: a function, a bound method, a macro, a namespace or a loop.
class Object {
 public:
  /// It holds a value of that depth.
  explicit Object(int held_depth = 0);
  virtual ~Object() = default;

  virtual Value attribute(const Text& name) { return Undefined{name}; }
  virtual Value call(Arguments& arguments);
  virtual bool is_callable() const { return true; }
  /// Null unless it is a namespace.
  virtual Dict* members() { return nullptr; }

  const int depth;
};

/// The arguments of a call. A function takes them in the order of its parameters.
class Arguments {
 public:
  std::optional<Value> take_if_given(std::string_view name);
  Value take(std::string_view name);
  Value take(std::string_view name, const Value& usual) { return take_if_given(name).value_or(usual); }
  /// Never by position.
  std::optional<Value> take_named(std::string_view name);
  Values take_rest();
  Dict take_named_rest() { return std::exchange(named, {}); }
  /// Fails if any are left.
  void finish() const;

  Values positional;
  Dict named;

 private:
  size_t next_ = 0;
};

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& self, Arguments& arguments);

/// Calls it, and refuses the arguments that it does not take.
Value apply(Builtin function, const Value& self, Arguments arguments);
/// A function that does that with `self`.
Value bind(Builtin function, const Value& self);

}  // namespace frit::llm::jinja
