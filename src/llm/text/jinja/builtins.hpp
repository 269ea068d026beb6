// What a template can call. Each search gives null for a name that is not known.
#pragma once

#include <unordered_map>

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

Builtin find_filter(std::string_view name);
/// Those of them that take a list or a dict.
Builtin find_list_filter(std::string_view name);
/// Those of them that read or write HTML and URLs.
Builtin find_web_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_function(std::string_view name);
Builtin find_string_method(std::string_view name);
/// Of a list or a dict.
Builtin find_method(const Value& self, std::string_view name);

/// These fail for a name that is not known.
Value apply_filter(std::string_view name, const Value& self, Arguments arguments);
bool apply_test(std::string_view name, const Value& self, Arguments arguments);

/// From anything that has two items.
std::pair<Value, Value> key_and_value(const Value& pair);
/// The items must be strings.
Text join(const Text& separator, const Values& items);
/// Calls a method of strings that exists.
Value call_method(const Text& text, std::string_view name, Values positional = {});
/// Python's white space, which has four more characters than Unicode's.
bool is_space(char32_t code);
/// What `\d` and `\w` match in Python's regexes.
bool is_decimal(char32_t code);
bool is_word_character(char32_t code);

// Builtins that have files of their own.
Value lipsum(const Value& self, Arguments& given);
Value pretty_print(const Value& self, Arguments& given);
Value random_item(const Value& self, Arguments& given);
Value urlize(const Value& self, Arguments& given);
Value word_wrap(const Value& self, Arguments& given);

using Builtins = std::unordered_map<std::string_view, Builtin>;
/// What the tables call a builtin's parameters.
using Self = const Value&;
using Given = Arguments&;

inline Builtin find_in(const Builtins& table, std::string_view name) {
  Sandbox::spend_on_bytes(name.size());
  const auto found = table.find(name);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace frit::llm::jinja
