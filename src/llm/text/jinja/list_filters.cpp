// The filters for lists and dicts.
#include <algorithm>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

Value iterator(Values items) { return {std::move(items), ListKind::iterator}; }

/// What items are ordered or told apart by: an attribute, or else the item, by default without regard to case.
struct Key {
  static Key from(Arguments& given) {
    return {given.take("case_sensitive", false).truth(), given.take("attribute", None())};
  }

  Value operator()(const Value& each) const {
    const Value key = follow(each, path);
    return key.is<Text>() && !minds_case ? call_method(*key.text(), "lower") : key;
  }

  bool minds_case;
  Value path;
};

Values sorted_by(const Values& items, const std::function<Value(const Value&)>& key, bool descends) {
  Vector<std::pair<Value, Value>> keyed;
  for (const Value& each : items) keyed.emplace_back(key(each), each);
  std::stable_sort(keyed.begin(), keyed.end(),
                   [&](const auto& a, const auto& b) { return descends ? b.first < a.first : a.first < b.first; });
  Values result;
  for (const auto& [unused, each] : keyed) result.push_back(each);
  return result;
}

/// Commas part several attributes.
Value sort(Self self, Given given) {
  const bool descends = given.take("reverse", false).truth();
  const Key key = Key::from(given);
  const Value paths = key.path.is<Text>() ? call_method(*key.path.text(), "split", {","}) : Value(Values{key.path});
  const auto keys_of = [&](const Value& each) {
    Values keys;
    for (const Value& path : paths.list()->items) keys.push_back(Key{key.minds_case, path}(each));
    return Value(std::move(keys));
  };
  return sorted_by(self.items()->items, keys_of, descends);
}

Value dict_sort(Self self, Given given) {
  const bool minds_case = given.take("case_sensitive", false).truth();
  const Value by = given.take("by", "key");
  require(by == "key" || by == "value", "dictsort sorts by 'key' or by 'value'");
  return sorted_by(self.as_dict().pairs(), Key{minds_case, by == "key" ? 0 : 1}, given.take("reverse", false).truth());
}

template <bool kIsLargest>
Value extreme(Self self, Given given) {
  const Key key = Key::from(given);
  const auto list = self.items();
  const auto is_before = [&](Self a, Self b) { return kIsLargest ? key(b) < key(a) : key(a) < key(b); };
  return list->items.empty() ? Value() : *std::ranges::min_element(list->items, is_before);
}

Value unique(Self self, Given given) {
  const Key key = Key::from(given);
  const auto list = self.items();
  Dict seen;
  Values kept;
  for (const Value& each : list->items) {
    seen.set(key(each), None());
    if (seen.entries.size() > kept.size()) kept.push_back(each);
  }
  return iterator(std::move(kept));
}

Value group_by(Self self, Given given) {
  const Value path = given.take("attribute");
  const Value usual = given.take("default", None());
  const Key folded{given.take("case_sensitive", false).truth(), None()};
  const auto grouper = [&](const Value& each) {
    const Value found = follow(each, path);
    return found.is<Undefined>() && !usual.is<None>() ? usual : found;
  };
  const auto key = [&](const Value& each) { return folded(grouper(each)); };
  const Values items = sorted_by(self.items()->items, key, false);
  Values groups;
  for (auto first = items.begin(); first != items.end();) {
    const auto last = std::find_if(first + 1, items.end(), [&](Self each) { return key(each) != key(*first); });
    groups.emplace_back(Values{grouper(*first), Values(first, last)}, ListKind::tuple);
    first = last;
  }
  return groups;
}

/// The arguments that are left, to be passed on for each item.
Arguments rest_of(Arguments& given) {
  Arguments rest;
  rest.positional = given.take_rest();
  rest.named = given.take_named_rest();
  return rest;
}

/// Jinja takes any value that is false, such as none, for an empty list here.
std::shared_ptr<const List> items_or_nothing(const Value& value) { return (value.truth() ? value : Value()).items(); }

Value map(Self self, Given given) {
  const std::optional<Value> path = given.positional.empty() ? given.take_named("attribute") : std::nullopt;
  const Value usual = path ? given.take_named("default").value_or(None()) : None();
  const Text filter = path ? Text() : given.take("filter").as_text();
  const Arguments rest = path ? Arguments() : rest_of(given);
  const auto list = items_or_nothing(self);
  Values results;
  for (const Value& each : list->items) {
    const Value result = path ? follow(each, *path) : apply_filter(filter.view(), each, rest);
    results.push_back(result.is<Undefined>() && !usual.is<None>() ? usual : result);
  }
  return iterator(std::move(results));
}

template <bool kKeeps, bool kByAttribute>
Value select(Self self, Given given) {
  const Value path = kByAttribute ? given.take("attribute") : None();
  const std::optional<Value> test = given.take_if_given("test");
  const Arguments rest = rest_of(given);
  const auto list = items_or_nothing(self);
  Values kept;
  for (const Value& each : list->items) {
    Sandbox::spend();
    const Value tested = follow(each, path);
    if ((test ? apply_test(test->as_text().view(), tested, rest) : tested.truth()) == kKeeps) kept.push_back(each);
  }
  return iterator(std::move(kept));
}

Value join_items(Self self, Given given) {
  const Text separator = str(given.take("d", ""));
  const Value path = given.take("attribute", None());
  const auto list = self.items();
  Values texts;
  for (const Value& each : list->items) texts.push_back(str(follow(each, path)));
  return join(separator, texts);
}

Value sum(Self self, Given given) {
  const Value path = given.take("attribute", None());
  Value total = given.take("start", 0);
  const auto list = self.items();
  Sandbox::spend(list->items.size());
  for (const Value& each : list->items) total = binary(Operator::add, total, follow(each, path));
  return total;
}

Value reverse(Self self, Given /*none*/) {
  if (self.is<Text>()) return slice(self, None(), None(), -1);
  const auto list = self.items();
  return iterator({list->items.rbegin(), list->items.rend()});
}

Value batch(Self self, Given given) {
  const int64_t size = given.take("linecount").as_integer();
  const Value fill = given.take("fill_with", None());
  require(size > 0, "a batch has {} items, expected 1 or more", size);
  const auto list = self.items();
  Values batches;
  for (auto first = list->items.begin(); first != list->items.end();) {
    Values some(first, first + std::min(size, list->items.end() - first));
    first += std::ssize(some);
    while (!fill.is<None>() && std::ssize(some) < size) some.push_back(fill);
    batches.emplace_back(std::move(some));
  }
  return iterator(std::move(batches));
}

Value columns(Self self, Given given) {
  const int64_t count = given.take("slices").as_integer();
  const Value fill = given.take("fill_with", None());
  require(count > 0, "there are {} slices, expected 1 or more", count);
  const auto list = self.items();
  const auto [each, longer] = std::div(std::ssize(list->items), count);
  Values slices;
  for (auto first = list->items.begin(); std::ssize(slices) < count;) {
    Values some(first, first + each + (std::ssize(slices) < longer ? 1 : 0));
    first += std::ssize(some);
    if (!fill.is<None>() && std::ssize(slices) >= longer) some.push_back(fill);
    slices.emplace_back(std::move(some));
  }
  return iterator(std::move(slices));
}

template <int kIndex>
Value item_at(Self self, Given /*none*/) {
  return item(self.is<Text>() || self.list() != nullptr ? self : self.items()->items, kIndex);
}

Value length(Self self, Given /*none*/) { return self.length(); }

}  // namespace

Builtin find_list_filter(std::string_view name) {
  static const Builtins filters{
      {"batch", batch},
      {"count", length},
      {"dictsort", dict_sort},
      {"first", item_at<0>},
      {"groupby", group_by},
      {"items", [](Self self, Given) { return iterator(self.is<Undefined>() ? Values() : self.as_dict().pairs()); }},
      {"join", join_items},
      {"last", item_at<-1>},
      {"length", length},
      {"list", [](Self self, Given) -> Value { return self.items()->items; }},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"random", random_item},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"reverse", reverse},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"slice", columns},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return find_in(filters, name);
}

}  // namespace frit::llm::jinja
