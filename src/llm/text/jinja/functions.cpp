// The global functions, and the methods of lists and dicts.
#include <algorithm>
#include <clocale>
#include <ctime>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

class Namespace final : public Object {
 public:
  explicit Namespace(Dict members) : members_(Sandbox::keep(make<Dict>(std::move(members)))) {}

  Value attribute(const Text& name) override {
    const Value* found = members_->find_name(name.view());
    return found != nullptr ? *found : Undefined{name};
  }
  bool is_callable() const override { return false; }
  Dict* members() override { return members_; }

 private:
  Dict* members_;
};

/// Gives nothing the first time that it is called, and then its separator.
class Joiner final : public Object {
 public:
  explicit Joiner(Text separator) : separator_(std::move(separator)) {}
  Value call(Arguments& /*none*/) override { return std::exchange(is_used_, true) ? separator_ : Text(); }

 private:
  Text separator_;
  bool is_used_ = false;
};

class Cycler final : public Object, public std::enable_shared_from_this<Cycler> {
 public:
  explicit Cycler(const Value& items) : Object(items.depth()), items_(items.items()) {
    require(items.truth(), "a cycler has no items");
  }

  Value attribute(const Text& name) override {
    if (name.view() == "current") return items_->items[place_];
    if (name.view() != "next" && name.view() != "reset") return Undefined{name};
    return bind(name.view() == "next" ? next : reset, {shared_from_this()});
  }
  bool is_callable() const override { return false; }

 private:
  static Value next(Self self, Given /*none*/) {
    auto& cycler = static_cast<Cycler&>(*self.object());
    const Values& items = cycler.items_->items;
    return items[std::exchange(cycler.place_, (cycler.place_ + 1) % items.size())];
  }
  static Value reset(Self self, Given /*none*/) {
    static_cast<Cycler&>(*self.object()).place_ = 0;
    return None();
  }

  std::shared_ptr<const List> items_;
  size_t place_ = 0;
};

/// From a dict or pairs, and keywords.
Dict dict_from(Arguments& given) {
  Dict dict;
  for (const Value& source : given.take_rest()) {
    for (const Value& pair : source.dict() != nullptr ? source.dict()->pairs() : Values(source.items()->items)) {
      const auto [key, value] = key_and_value(pair);
      dict.set(key, value);
    }
  }
  for (const auto& [name, value] : given.take_named_rest().entries) dict.set(name, value);
  return dict;
}

Value range(Self /*none*/, Given given) {
  constexpr size_t kLongest = 100'000;  // As in Jinja's sandbox.
  const int64_t first = given.take("start").as_integer();
  const std::optional<Value> second = given.take_if_given("stop");
  const int64_t stop = second ? second->as_integer() : first;
  const int64_t step = given.take("step", 1).as_integer();
  require(step != 0, "a range has a step of 0");
  Values numbers;
  for (int64_t i = second ? first : 0; step > 0 ? i < stop : i > stop;) {
    require(numbers.size() < kLongest, "a range is longer than the limit of {}", kLongest);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return numbers;
}

/// In English, as in a Python that has not set its locale. The result is text if any of the format is.
Value strftime_now(Self /*none*/, Given given) {
  static const locale_t english = newlocale(LC_TIME_MASK, "C", nullptr);
  const Text format = given.take("format").as_text();
  const std::time_t now = std::time(nullptr);
  std::tm date{};
  localtime_r(&now, &date);
  std::array<char, 1024> written{};
  require(format.size() < written.size() / 4, "a date's format is longer than the limit of {} bytes",
          written.size() / 4 - 1);
  const size_t size = strftime_l(written.data(), written.size(), std::string(format.view()).c_str(), &date, english);
  Sandbox::spend(written.size());
  return Text({written.data(), size}, format.joint_origin());
}

Value raise_exception(Self /*none*/, Given given) { fail(ErrorKind::value, "{}", str(given.take("message")).view()); }

Value refuse_change(Self self, Given /*unused*/) {
  fail(ErrorKind::value, "a template may not change {}", self.type_name());
}

Value dict_get(Self self, Given given) {
  const Value* found = self.dict()->find(given.take("key"));
  const Value usual = given.take("default", None());
  return found != nullptr ? *found : usual;
}

Value dict_values(Self self, Given /*none*/) {
  Values values;
  for (const auto& [key, value] : self.dict()->entries) values.push_back(value);
  return {std::move(values), ListKind::view};
}

Value list_index(Self self, Given given) {
  const Values& items = self.list()->items;
  const auto found = std::ranges::find(items, given.take("value"));
  require(found != items.end(), "the value is not in the list");
  return found - items.begin();
}

}  // namespace

std::pair<Value, Value> key_and_value(const Value& pair) {
  require(pair.length() == 2, "an entry for a dict has {} items, expected 2", pair.length());
  const auto both = pair.items();
  return {both->items[0], both->items[1]};
}

Builtin find_function(std::string_view name) {
  static const Builtins functions{
      {"cycler", [](Self, Given given) -> Value { return {make<Cycler>(given.take_rest())}; }},
      {"dict", [](Self, Given given) -> Value { return dict_from(given); }},
      {"joiner", [](Self, Given given) -> Value { return {make<Joiner>(given.take("sep", ", ").as_text())}; }},
      {"lipsum", lipsum},
      {"namespace", [](Self, Given given) -> Value { return {make<Namespace>(dict_from(given))}; }},
      {"raise_exception", raise_exception},
      {"range", range},
      {"strftime_now", strftime_now},
  };
  return find_in(functions, name);
}

Builtin find_method(const Value& self, std::string_view name) {
  static const Builtins of_dicts{
      {"copy", [](Self dict, Given) { return dict; }},
      {"get", dict_get},
      {"items", [](Self dict, Given) { return Value(dict.dict()->pairs(), ListKind::view); }},
      {"keys", [](Self dict, Given) { return Value(dict.items()->items, ListKind::view); }},
      {"values", dict_values},
      {"clear", refuse_change},
      {"pop", refuse_change},
      {"setdefault", refuse_change},
      {"update", refuse_change},
  };
  static const Builtins of_lists{
      {"copy", [](Self list, Given) { return list; }},
      {"count",
       [](Self list, Given given) -> Value { return std::ranges::count(list.list()->items, given.take("value")); }},
      {"index", list_index},
      {"append", refuse_change},
      {"extend", refuse_change},
      {"insert", refuse_change},
      {"pop", refuse_change},
      {"remove", refuse_change},
  };
  return self.dict() != nullptr ? find_in(of_dicts, name) : self.list() != nullptr ? find_in(of_lists, name) : nullptr;
}

}  // namespace frit::llm::jinja
