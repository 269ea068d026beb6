// The tests that follow `is`.
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

template <Operator kOperator>
Value compares(Self self, Given given) {
  return binary(kOperator, self, given.take("other"));
}

template <class T>
Value has_type(Self self, Given /*none*/) {
  return self.is<T>();
}

template <int kRemainder>
Value has_parity(Self self, Given /*none*/) {
  return binary(Operator::remainder, self, 2) == kRemainder;
}

bool is_iterable(Self self) {
  return self.is<Undefined>() || self.is<Text>() || self.list() != nullptr || self.dict() != nullptr;
}

/// Numbers and strings count as one object when they are equal.
Value is_same(Self self, Given given) {
  const Value other = given.take("other");
  return self.type_name() == other.type_name() && !self.is<Undefined>() && self.list() == other.list() &&
         self.dict() == other.dict() && self == other;
}

}  // namespace

Builtin find_test(std::string_view name) {
  using enum Operator;
  static const Builtins tests{
      {"boolean", has_type<bool>},
      {"callable",
       [](Self x, Given) -> Value {
         return x.is<Undefined>() || (x.object() != nullptr && x.object()->is_callable());
       }},
      {"defined", [](Self x, Given) -> Value { return !x.is<Undefined>(); }},
      {"divisibleby", [](Self x, Given given) -> Value { return binary(remainder, x, given.take("num")) == 0; }},
      {"escaped", [](Self x, Given) -> Value { return x.is<Text>() && x.text()->is_safe; }},
      {"even", has_parity<0>},
      {"false", [](Self x, Given) -> Value { return x.is<bool>() && !x.truth(); }},
      {"filter", [](Self x, Given) -> Value { return find_filter(str(x).view()) != nullptr; }},
      {"float", has_type<double>},
      {"in", compares<in>},
      {"integer", has_type<int64_t>},
      {"iterable", [](Self x, Given) -> Value { return is_iterable(x); }},
      {"lower", [](Self x, Given) { return call_method(str(x), "islower"); }},
      {"mapping", [](Self x, Given) -> Value { return x.dict() != nullptr; }},
      {"none", has_type<None>},
      {"number", [](Self x, Given) -> Value { return x.is_number(); }},
      {"odd", has_parity<1>},
      {"sameas", is_same},
      {"sequence",
       [](Self x, Given) -> Value { return x.list() != nullptr ? x.list()->kind <= ListKind::tuple : is_iterable(x); }},
      {"string", has_type<Text>},
      {"test", [](Self x, Given) -> Value { return find_test(str(x).view()) != nullptr; }},
      {"true", [](Self x, Given) -> Value { return x.is<bool>() && x.truth(); }},
      {"undefined", has_type<Undefined>},
      {"upper", [](Self x, Given) { return call_method(str(x), "isupper"); }},
      {"==", compares<equal>},
      {"eq", compares<equal>},
      {"equalto", compares<equal>},
      {"!=", compares<not_equal>},
      {"ne", compares<not_equal>},
      {"<", compares<less>},
      {"lt", compares<less>},
      {"lessthan", compares<less>},
      {"<=", compares<less_equal>},
      {"le", compares<less_equal>},
      {">", compares<greater>},
      {"gt", compares<greater>},
      {"greaterthan", compares<greater>},
      {">=", compares<greater_equal>},
      {"ge", compares<greater_equal>},
  };
  return find_in(tests, name);
}

bool apply_test(std::string_view name, const Value& self, Arguments arguments) {
  const Builtin test = find_test(name);
  require(test != nullptr, "there is no test called '{}'", name);
  return apply(test, self, std::move(arguments)).truth();
}

}  // namespace frit::llm::jinja
