#include "llm/text/jinja/value.hpp"

#include <algorithm>

namespace frit::llm::jinja {
namespace {

int depth_above(int inner) {
  constexpr int kMostDepth = 100;
  require(inner < kMostDepth, "a value nests deeper than the limit of {}", kMostDepth);
  return inner + 1;
}

class Bound final : public Object {
 public:
  Bound(Builtin function, Value self) : Object(self.depth()), function_(function), self_(std::move(self)) {}
  Value call(Arguments& arguments) override { return function_(self_, arguments); }

 private:
  Builtin function_;
  Value self_;
};

bool is_tuple(const List& list) { return list.kind == ListKind::tuple; }

}  // namespace

Value::Value(Values items, ListKind kind) {
  int inner = 0;
  for (const Value& item : items) inner = std::max(inner, item.depth());
  held_ = make<List>(List{std::move(items), kind, depth_above(inner)});
}

Value::Value(Dict dict) {
  int inner = 0;
  for (const auto& [key, value] : dict.entries) inner = std::max({inner, key.depth(), value.depth()});
  dict.depth = depth_above(inner);
  held_ = make<Dict>(std::move(dict));
}

int Value::depth() const {
  if (const List* items = list()) return items->depth;
  if (const Dict* entries = dict()) return entries->depth;
  return object() != nullptr ? object()->depth : 0;
}

std::string_view Value::type_name() const {
  constexpr std::array kNames{"undefined", "none",   "a boolean", "an integer", "a float",
                              "a string",  "a list", "a dict",    "an object"};
  return kNames[held_.index()];
}

void Value::fail_to_be(std::string_view expected) const {
  if (const auto* undefined = std::get_if<Undefined>(&held_); undefined != nullptr && !undefined->name.empty())
    fail(ErrorKind::value, "'{}' is undefined", undefined->name.view());
  fail(ErrorKind::value, "a value is {}, expected {}", type_name(), expected);
}

const Text& Value::as_text() const {
  if (text() == nullptr) fail_to_be("a string");
  return *text();
}

const Dict& Value::as_dict() const {
  if (dict() == nullptr) fail_to_be("a dict");
  return *dict();
}

int64_t Value::as_integer() const {
  if (!is_integer()) fail_to_be("an integer");
  return is<bool>() ? static_cast<int64_t>(std::get<bool>(held_)) : std::get<int64_t>(held_);
}

double Value::as_real() const {
  if (!is_number()) fail_to_be("a number");
  return is<double>() ? std::get<double>(held_) : static_cast<double>(as_integer());
}

bool Value::truth() const {
  if (is_number()) return as_real() != 0;
  if (text() != nullptr) return !text()->empty();
  if (list() != nullptr) return list()->kind == ListKind::iterator || !list()->items.empty();
  return dict() != nullptr ? !dict()->entries.empty() : object() != nullptr;
}

int64_t Value::length() const {
  if (text() != nullptr) return text()->length();
  return dict() != nullptr ? std::ssize(dict()->entries) : std::ssize(items()->items);
}

std::shared_ptr<const List> Value::items() const {
  if (list() != nullptr) return std::get<std::shared_ptr<const List>>(held_);
  Values result;
  if (text() != nullptr) {
    Text plain = *text();
    plain.is_safe = false;
    plain.for_each_character([&](char32_t, std::string_view each) { result.push_back(plain.part(each)); });
  } else if (dict() != nullptr) {
    for (const auto& [key, value] : dict()->entries) result.push_back(key);
  } else if (!is<Undefined>()) {
    fail_to_be("a list, a dict or a string");
  }
  return Value(std::move(result)).items();
}

bool operator==(const Value& left, const Value& right) {
  const Sandbox::Level level;
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.type_name() != right.type_name()) return false;
  if (const Text* text = left.text()) {
    if (text->size() == right.text()->size()) Sandbox::spend_on_bytes(text->size());
    return text->view() == right.text()->view();
  }
  if (const List* list = left.list())
    return is_tuple(*list) == is_tuple(*right.list()) && list->items == right.list()->items;
  if (const Dict* dict = left.dict()) {
    return dict->entries.size() == right.dict()->entries.size() &&
           std::ranges::all_of(dict->entries, [&](const auto& entry) {
             const Value* other = right.dict()->find(entry.first);
             return other != nullptr && *other == entry.second;
           });
  }
  return left.object() == right.object();
}

bool operator<(const Value& left, const Value& right) {
  const Sandbox::Level level;
  if (left.is_integer() && right.is_integer()) return left.as_integer() < right.as_integer();
  if (left.is_number()) return left.as_real() < right.as_real();
  if (const Text* text = left.text()) {
    Sandbox::spend_on_bytes(text->size());
    return text->view() < right.as_text().view();
  }
  if (left.list() == nullptr) left.fail_to_be("a number, a string or a list");
  if (right.list() == nullptr || is_tuple(*left.list()) != is_tuple(*right.list()))
    right.fail_to_be("the same kind of list");
  const auto [ours, theirs] = std::ranges::mismatch(left.list()->items, right.list()->items);
  return theirs != right.list()->items.end() && (ours == left.list()->items.end() || *ours < *theirs);
}

const Value* Dict::find(const Value& key) const {
  if (key.text() != nullptr) return find_name(key.text()->view());
  const auto entry = std::ranges::find(entries, key, &std::pair<Value, Value>::first);
  return entry != entries.end() ? &entry->second : nullptr;
}

const Value* Dict::find_name(std::string_view name) const {
  Sandbox::spend_on_bytes(entries.size() * (4 + name.size() / 8));
  for (const auto& [key, value] : entries) {
    if (key.text() != nullptr && key.text()->view() == name) return &value;
  }
  return nullptr;
}

void Dict::set(const Value& key, Value value) {
  if (key.dict() != nullptr || (key.list() != nullptr && !is_tuple(*key.list()))) key.fail_to_be("a key");
  if (const Value* present = find(key)) {
    *const_cast<Value*>(present) = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

Values Dict::pairs() const {
  Values result;
  for (const auto& [key, value] : entries) result.emplace_back(Values{key, value}, ListKind::tuple);
  return result;
}

Object::Object(int held_depth) : depth(depth_above(held_depth)) {}

Value Object::call(Arguments& /*arguments*/) { fail(ErrorKind::value, "this object cannot be called"); }

std::optional<Value> Arguments::take_if_given(std::string_view name) {
  return next_ < positional.size() ? positional[next_++] : take_named(name);
}

Value Arguments::take(std::string_view name) {
  const std::optional<Value> value = take_if_given(name);
  if (!value) fail(ErrorKind::value, "the argument '{}' is missing", name);
  return *value;
}

std::optional<Value> Arguments::take_named(std::string_view name) {
  const Value* found = named.find_name(name);
  if (found == nullptr) return std::nullopt;
  Value value = *found;
  named.entries.erase(std::ranges::find_if(named.entries, [&](const auto& entry) { return &entry.second == found; }));
  return value;
}

Values Arguments::take_rest() {
  const auto first = static_cast<ptrdiff_t>(std::exchange(next_, positional.size()));
  return {positional.begin() + first, positional.end()};
}

void Arguments::finish() const {
  require(next_ == positional.size(), "there are {} arguments, expected at most {}", positional.size(), next_);
  if (!named.entries.empty())
    fail(ErrorKind::value, "the argument '{}' is not expected", named.entries.front().first.as_text().view());
}

Value apply(Builtin function, const Value& self, Arguments arguments) {
  const Sandbox::Level level;
  Value result = function(self, arguments);
  arguments.finish();
  return result;
}

Value bind(Builtin function, const Value& self) { return {make<Bound>(function, self)}; }

}  // namespace frit::llm::jinja
