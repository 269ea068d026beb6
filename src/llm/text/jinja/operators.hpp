#pragma once

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

// clang-format off
enum class Operator : uint8_t {
  add, subtract, multiply, divide, floor_divide, remainder, power, concatenate,
  equal, not_equal, less, less_equal, greater, greater_equal, in, not_in,
};
// clang-format on

Value binary(Operator op, const Value& left, const Value& right);
Value negated(const Value& number);
/// A number without its fraction.
int64_t truncated(const Value& number);

/// `value.name` tries a method before an item, and `value[key]` the other way round.
Value attribute(const Value& value, const Text& name);
Value item(const Value& value, const Value& key);
/// The item at a path such as "function.name" or "content.0".
Value follow(Value value, const Value& path);
/// A bound may be none.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace frit::llm::jinja
