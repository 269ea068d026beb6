// How a model writes its reasoning and its tool calls. That follows from its template.
#pragma once

#include "llm/text/chat.hpp"

namespace frit::llm {

enum class CallSyntax : uint8_t {
  none,
  /// {"name": ..., "arguments": ...}, as Hermes and Qwen write it.
  json,
  /// A list of those: Granite, and Mistral's older models.
  json_list,
  /// Llama 3: the same with "parameters", and often with no marker.
  bare_json,
  /// Qwen3-Coder: <function=name><parameter=key>value</parameter></function>.
  xml,
  /// GLM: name<arg_key>key</arg_key><arg_value>value</arg_value>.
  key_value,
  /// Mistral: name[ARGS]{...}.
  name_and_json,
  /// Gemma 4: call:name{key:<|"|>value<|"|>}.
  gemma,
  /// LFM2: [name(key="value")].
  python,
  /// gpt-oss: a message to "functions.name".
  harmony,
};

/// Two markers round a stretch of text. Both are empty if a model has none.
struct Markers {
  std::string_view open{};
  std::string_view close{};
};

struct CallStyle {
  CallSyntax syntax = CallSyntax::none;
  /// Without a closing marker, a call ends where its brackets close.
  Markers call{};
  /// What surrounds a string inside a call. If it is one character, a backslash escapes it.
  std::vector<Markers> strings{};
  /// The other markers inside a call.
  std::vector<std::string_view> inner{};
};

struct Tool {
  std::string name;
  /// A JSON schema.
  io::OrderedJson parameters;
  bool is_strict = false;
};

struct ReplyOptions {
  /// "auto", "none", "required" or the name of a function.
  std::string tool_choice = "auto";
  /// The answer follows a schema, a regex or a grammar, so no marker is looked for inside it.
  bool is_constrained = false;
};

struct ReplyFormat {
  /// Where the prompt leaves off.
  enum class Start : uint8_t { before_reasoning, in_reasoning, in_answer };

  ReplyFormat(const TokenizerState& tokenizer, const ChatOptions& chat, const ChatPrompt& prompt, ReplyOptions given);

  const Tool* find_tool(std::string_view name) const;
  bool may_call() const { return !tools.empty() && options.tool_choice != "none"; }

  ReplyOptions options;
  std::vector<Tool> tools;
  CallStyle style;
  Markers reasoning;
  /// Markers that mean nothing to the user.
  std::vector<std::string_view> dropped;
  Start start = Start::in_answer;
};

}  // namespace frit::llm
