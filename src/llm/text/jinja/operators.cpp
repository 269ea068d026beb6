#include "llm/text/jinja/operators.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/formatting.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

void require_fit(bool overflows) { require(!overflows, "an integer does not fit in 64 bits"); }

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) require_fit(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) require_fit(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

/// Quotients round down, so a remainder has the sign of the divisor.
int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Operator::add) require_fit(__builtin_add_overflow(a, b, &result));
  if (op == Operator::subtract) require_fit(__builtin_sub_overflow(a, b, &result));
  if (op == Operator::multiply) require_fit(__builtin_mul_overflow(a, b, &result));
  if (op <= Operator::multiply) return result;
  if (op == Operator::power) return integer_power(a, b);
  require_fit(a == INT64_MIN && b == -1);
  const bool rounds = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::floor_divide ? a / b - (rounds ? 1 : 0) : a % b + (rounds ? b : 0);
}

double real_arithmetic(Operator op, double a, double b) {
  if (op <= Operator::divide)
    return op == Operator::add ? a + b : op == Operator::subtract ? a - b : op == Operator::multiply ? a * b : a / b;
  if (op == Operator::power) return std::pow(a, b);
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  if (op == Operator::remainder) return rest != 0 ? rest : std::copysign(0.0, b);
  return a != rest ? std::round((a - rest) / b) : std::copysign(0.0, a / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double a = left.as_real();
  const double b = right.as_real();
  const bool divides = op >= Operator::divide && op <= Operator::remainder;
  const bool inverts = op == Operator::power && b < 0;
  require((!divides || b != 0) && (!inverts || a != 0), "it divides by zero");
  if (!left.is_integer() || !right.is_integer() || op == Operator::divide || inverts) return real_arithmetic(op, a, b);
  return integer_arithmetic(op, left.as_integer(), right.as_integer());
}

Value joined(const Value& left, const Value& right) {
  if (const Text* text = left.text()) {
    const Text& more = right.as_text();
    return text->is_safe || more.is_safe ? escaped(*text) + escaped(more) : *text + more;
  }
  if (right.list() == nullptr || right.list()->kind != left.list()->kind) right.fail_to_be("the same kind of list");
  Values items = left.list()->items;
  items.insert(items.end(), right.list()->items.begin(), right.list()->items.end());
  return {std::move(items), left.list()->kind};
}

Value repeated(const Value& sequence, int64_t times) {
  if (const Text* text = sequence.text()) {
    Text result = text->part(0, 0);
    for (int64_t i = 0; i < times && !text->empty(); ++i) result += *text;
    return result;
  }
  const Values& once = sequence.list()->items;
  Values items;
  for (int64_t i = 0; i < times && !once.empty(); ++i) items.insert(items.end(), once.begin(), once.end());
  return {std::move(items), sequence.list()->kind};
}

bool holds(const Value& container, const Value& wanted) {
  if (container.text() != nullptr) return container.text()->find(wanted.as_text()) != std::string_view::npos;
  if (container.dict() != nullptr) return container.dict()->find(wanted) != nullptr;
  const auto list = container.items();
  return std::ranges::find(list->items, wanted) != list->items.end();
}

bool is_sequence(const Value& value) { return value.text() != nullptr || value.list() != nullptr; }

std::optional<Value> method_of(const Value& value, const Text& name) {
  if (value.is<Undefined>()) value.fail_to_be("something with attributes");
  if (value.object() != nullptr) return value.object()->attribute(name);
  const Builtin method = value.text() != nullptr ? find_string_method(name.view()) : find_method(value, name.view());
  return method != nullptr ? std::optional(bind(method, value)) : std::nullopt;
}

}  // namespace

Value binary(Operator op, const Value& left, const Value& right) {
  using enum Operator;
  if (op == equal || op == not_equal) return (left == right) == (op == equal);
  if (op == less || op == less_equal) return left < right || (op == less_equal && left == right);
  if (op == greater || op == greater_equal) return right < left || (op == greater_equal && left == right);
  if (op == in || op == not_in) return holds(right, left) == (op == in);
  if (op == concatenate) {
    Text text = str(left);
    text.is_safe = false;
    return text += str(right);
  }
  if (op == add && is_sequence(left)) return joined(left, right);
  if (op == multiply && is_sequence(left)) return repeated(left, right.as_integer());
  if (op == multiply && is_sequence(right)) return repeated(right, left.as_integer());
  if (op == remainder && left.text() != nullptr) return percent_format(*left.text(), right);
  return arithmetic(op, left, right);
}

Value negated(const Value& number) {
  return binary(Operator::multiply, -1, number.is_number() ? number : number.as_real());
}

int64_t truncated(const Value& number) {
  if (number.is_integer()) return number.as_integer();
  require_fit(!(std::abs(number.as_real()) < 0x1p63));
  return static_cast<int64_t>(number.as_real());
}

Value attribute(const Value& value, const Text& name) {
  if (const std::optional<Value> method = method_of(value, name)) return *method;
  const Value* found = value.dict() != nullptr ? value.dict()->find_name(name.view()) : nullptr;
  return found != nullptr ? *found : Undefined{name};
}

Value item(const Value& value, const Value& key) {
  if (const Value* found = value.dict() != nullptr ? value.dict()->find(key) : nullptr) return *found;
  if (key.text() != nullptr) return method_of(value, *key.text()).value_or(Undefined{*key.text()});
  if (value.is<Undefined>()) value.fail_to_be("something with items");
  if (!is_sequence(value) || !key.is_integer()) return {};
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? value.length() : 0);
  if (const Text* text = value.text()) {
    const Text rest = text->part(text->offset_of(index));
    return index >= 0 && !rest.empty() ? rest.part(0, rest.offset_of(1)) : Value();
  }
  return index >= 0 && index < value.length() ? value.list()->items[index] : Value();
}

Value follow(Value value, const Value& path) {
  if (path.text() == nullptr) return path.is<None>() ? value : item(value, path);
  const Text& steps = *path.text();
  for (size_t first = 0; first <= steps.size();) {
    const Text step = steps.part(first, steps.find(".", first) - first);
    const char* end = step.view().data() + step.size();
    uint32_t index = 0;
    const auto [stop, error] = std::from_chars(step.view().data(), end, index);
    value = item(value, error == std::errc() && stop == end ? Value(int64_t{index}) : step);
    first += step.size() + 1;
  }
  return value;
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_sequence(value)) value.fail_to_be("a string or a list");
  const int64_t length = value.length();
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  require(stride != 0, "a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_low) {
    if (given.is<None>()) return is_low ? lowest : lowest + length;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? length : 0), lowest, lowest + length);
  };
  const int64_t first = bound(start, stride > 0);
  const int64_t last = bound(stop, stride < 0);
  const Text* text = value.text();
  if (text != nullptr && stride == 1) return text->part(0, text->offset_of(last)).part(text->offset_of(first));
  const auto all = value.items();
  Values chosen;
  for (int64_t i = first; stride > 0 ? i < last : i > last; i += stride) chosen.push_back(all->items[i]);
  if (text == nullptr) return {std::move(chosen), all->kind};
  return join(text->part(0, 0), chosen);
}

}  // namespace frit::llm::jinja
