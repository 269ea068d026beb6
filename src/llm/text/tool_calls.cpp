// Each syntax is turned into a list of {"name": ..., "arguments": ...}, which is then checked in one place.
#include "llm/text/tool_calls.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/text/subschemas.hpp"

namespace frit::llm {
namespace {

void require_call_syntax(bool condition) { require(condition, "the call is malformed"); }

/// Removes the text up to the marker, and the marker.
std::string_view take_until(std::string_view& text, std::string_view marker) {
  const size_t at = text.find(marker);
  require_call_syntax(at != std::string_view::npos);
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at + marker.size());
  return taken;
}

/// Removes white space and the marker, if that comes next.
bool take_marker(std::string_view& text, std::string_view marker) {
  const size_t at = text.find_first_not_of(" \t\r\n");
  if (at == std::string_view::npos || !text.substr(at).starts_with(marker)) return false;
  text.remove_prefix(at + marker.size());
  return true;
}

std::string json_string(std::string_view text) { return io::to_text(text); }

/// Python's words for JSON's. Templates also print them into other syntaxes.
std::string_view json_word(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

/// Removes a Python string from the front of the text, and returns it as JSON.
std::string take_python_string(std::string_view& text) {
  std::string json = "\"";
  size_t at = 1;
  for (; at < text.size() && text[at] != text[0]; ++at) {
    const char next = at + 1 < text.size() ? text[at + 1] : ' ';
    if (text[at] != '\\') {
      json += text[at] == '"' || static_cast<uint8_t>(text[at]) < ' ' ? fmt::format("\\u{:04x}", int{text[at]})
                                                                      : std::string(1, text[at]);
    } else if (contains("'x\"\\/bfnrtu", {&next, 1})) {
      json += next == '\'' ? "'" : next == 'x' ? "\\u00" : std::string{'\\', next};
      ++at;
    } else {
      json += "\\\\";
    }
  }
  require_call_syntax(at < text.size());
  text.remove_prefix(at + 1);
  return json + '"';
}

/// Literals, and calls with keyword arguments.
std::string python_as_json(std::string_view text) {
  std::string json;
  std::vector<std::string_view> closings;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("{}[](),:=\"'"), text.size());
    const std::string_view word = trimmed(text.substr(0, end));
    text.remove_prefix(end);
    const char mark = text.empty() ? ' ' : text[0];
    if (mark == '"' || mark == '\'') {
      json += word;
      json += take_python_string(text);
      continue;
    }
    text.remove_prefix(text.empty() ? 0 : 1);
    if (mark == '(') {
      json += word.empty() ? "[" : fmt::format(R"({{"name":{},"arguments":{{)", json_string(word));
      closings.emplace_back(word.empty() ? "]" : "}}");
    } else if (mark == '=') {
      json += json_string(word) + ':';
    } else {
      json += json_word(word);
      if (contains(")]}", {&mark, 1}) && json.ends_with(',')) json.pop_back();
      require_call_syntax(mark != ')' || !closings.empty());
      json += mark == ')' ? closings.back() : std::string_view(&mark, 1);
      if (mark == ')') closings.pop_back();
    }
  }
  return json;
}

/// Keys are bare, and strings stand between two of `quote` without escapes.
std::string gemma_as_json(std::string_view text, std::string_view quote) {
  std::string json;
  while (!text.empty()) {
    if (take_marker(text, quote)) {
      json += json_string(take_until(text, quote));
      continue;
    }
    const size_t end = std::min(text.find_first_of("{}[],:"), text.size());
    const std::string_view word = trimmed(text.substr(0, end));
    const std::string_view mark = text.substr(end, 1);
    json += mark == ":" && !word.empty() ? json_string(word) : std::string(json_word(word));
    json += mark;
    text.remove_prefix(end + mark.size());
  }
  return json;
}

/// The `JsonTypes` that a schema allows in any of its branches.
uint8_t possible_types(const Conjunction& schema, int depth = 0) {
  constexpr int kDeepestUnion = 8;
  uint8_t types = 0;
  if (schema.has_union() && depth < kDeepestUnion) {
    for (const Conjunction& branch : schema.branches()) types |= possible_types(branch, depth + 1);
  } else if (const std::optional<std::vector<const io::OrderedJson*>> values = schema.constants()) {
    for (const io::OrderedJson* value : *values) types |= json_type_of(*value);
  } else {
    types = schema.types();
  }
  return types;
}

/// Builds the arguments of a call in which strings have no quotes, so that only the schema tells "1" from 1.
class BareArguments {
 public:
  explicit BareArguments(const Tool* tool) : document_{tool != nullptr ? &tool->parameters : nullptr} {
    require_call_syntax(tool != nullptr);
  }

  void add(std::string_view name, std::string_view text) {
    members_ += fmt::format("{}{}:{}", members_.empty() ? "" : ",", json_string(name), value(std::string(name), text));
  }
  std::string json() const { return "{" + members_ + "}"; }

 private:
  std::string value(const std::string& name, std::string_view text) {
    io::OrderedJson parsed;
    try {
      parsed = io::parse_ordered_json(json_word(trimmed(text)));
    } catch (const Error&) {
      return json_string(text);
    }
    const uint8_t types = types_of(name);
    const bool is_text = (types & kJsonString) != 0 && (parsed.is_string() || (types & json_type_of(parsed)) == 0);
    return is_text ? json_string(text) : parsed.dump();
  }

  uint8_t types_of(const std::string& name) {
    try {
      Conjunction arguments(document_);
      arguments.add({document_.root});
      return possible_types(arguments.member(name));
    } catch (const Error&) {
      return kAnyJson;  // A tool that is not strict may have any schema.
    }
  }

  Conjunction::Document document_;
  std::string members_;
};

io::OrderedJson call_of(std::string_view name, std::string_view arguments) {
  return {{"name", trimmed(name)}, {"arguments", io::parse_ordered_json(arguments)}};
}

io::OrderedJson read_xml_call(const ReplyFormat& format, std::string_view text) {
  require_call_syntax(take_marker(text, "<function="));
  const std::string_view name = trimmed(take_until(text, ">"));
  BareArguments arguments(format.find_tool(name));
  while (take_marker(text, "<parameter=")) {
    const std::string_view key = take_until(text, ">");
    std::string_view value = take_until(text, "</parameter>");
    value.remove_prefix(value.starts_with('\n') ? 1 : 0);
    value.remove_suffix(value.ends_with('\n') ? 1 : 0);
    arguments.add(key, value);
  }
  require_call_syntax(trimmed(text) == "</function>");
  return call_of(name, arguments.json());
}

io::OrderedJson read_key_value_call(const ReplyFormat& format, std::string_view text) {
  const size_t end = std::min(text.find("<arg_key>"), text.size());
  const std::string_view name = trimmed(text.substr(0, end));
  text.remove_prefix(end);
  BareArguments arguments(format.find_tool(name));
  while (take_marker(text, "<arg_key>")) {
    const std::string_view key = take_until(text, "</arg_key>");
    require_call_syntax(take_marker(text, "<arg_value>"));
    arguments.add(key, take_until(text, "</arg_value>"));
  }
  require_call_syntax(trimmed(text).empty());
  return call_of(name, arguments.json());
}

/// One call, or a list of them.
io::OrderedJson read_calls(const ReplyFormat& format, std::string_view text) {
  switch (format.style.syntax) {
    case CallSyntax::xml: return read_xml_call(format, text);
    case CallSyntax::key_value: return read_key_value_call(format, text);
    case CallSyntax::python: return io::parse_ordered_json(python_as_json(text));
    case CallSyntax::harmony: {
      const std::string_view name = take_until(text, " ");
      return call_of(name, text);
    }
    case CallSyntax::name_and_json: {
      const std::string_view name = take_until(text, "[ARGS]");
      return call_of(name.substr(0, name.find("[CALL_ID]")), text);
    }
    case CallSyntax::gemma: {
      require_call_syntax(take_marker(text, "call:"));
      const std::string_view name = take_until(text, "{");
      return call_of(name, "{" + gemma_as_json(text, format.style.strings[0].open));
    }
    default: return io::parse_ordered_json(text);
  }
}

ToolCall checked_call(const ReplyFormat& format, const io::OrderedJson& call) {
  require_call_syntax(call.contains("name") && call["name"].is_string());
  const auto name = call["name"].get<std::string>();
  const char* key = call.contains("arguments") ? "arguments" : "parameters";
  // Without a marker, only the arguments tell a call from an answer that has a name.
  require_call_syntax(call.contains(key) || (call.size() == 1 && format.style.syntax != CallSyntax::bare_json));
  io::OrderedJson arguments = call.value(key, io::OrderedJson::object());
  if (arguments.is_string()) arguments = io::parse_ordered_json(arguments.get<std::string>());
  require_call_syntax(arguments.is_object() && format.find_tool(name) != nullptr);
  return {.id = "", .name = name, .arguments = arguments.dump()};
}

}  // namespace

std::vector<ToolCall> parse_calls(const ReplyFormat& format, std::string_view text) {
  std::vector<ToolCall> calls;
  try {
    const io::OrderedJson read = read_calls(format, text);
    for (const io::OrderedJson& call : read.is_array() ? read : io::OrderedJson::array({read}))
      calls.push_back(checked_call(format, call));
  } catch (const Error&) {
    calls.clear();
  }
  return calls;
}

}  // namespace frit::llm
