#include "llm/text/reply_format.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {
namespace {

CallStyle call_style_of(std::string_view source) {
  const auto has = [&](std::string_view text) { return contains(source, text); };
  const Markers tags{"<tool_call>", "</tool_call>"};
  const Markers quotes{"\"", "\""};
  if (has("<|channel|>") && has("<|message|>")) return {CallSyntax::harmony, {}, {quotes}};
  if (has("<|tool_call>")) return {CallSyntax::gemma, {"<|tool_call>", "<tool_call|>"}, {{"<|\"|>", "<|\"|>"}}};
  if (has(tags.open) && has("<arg_key>"))
    return {CallSyntax::key_value, tags, {{"<arg_value>", "</arg_value>"}}, {"<arg_key>", "</arg_key>"}};
  if (has(tags.open) && has("<function="))
    return {CallSyntax::xml, tags, {{"<parameter=", "</parameter>"}}, {"<function=", "</function>"}};
  if (has(tags.open)) return {CallSyntax::json, tags, {quotes}};
  if (has("[TOOL_CALLS]") && has("[ARGS]"))
    return {CallSyntax::name_and_json, {"[TOOL_CALLS]"}, {quotes}, {"[ARGS]", "[CALL_ID]"}};
  if (has("[TOOL_CALLS]")) return {CallSyntax::json_list, {"[TOOL_CALLS]"}, {quotes}};
  if (has("<|tool_call|>")) return {CallSyntax::json_list, {"<|tool_call|>"}, {quotes}};
  // Some of LFM2's templates only list the tools, and leave the markers to the model.
  if (has("<|tool_call_start|>") || has("<|tool_list_start|>") || has("List of tools: ["))
    return {CallSyntax::python, {"<|tool_call_start|>", "<|tool_call_end|>"}, {quotes, {"'", "'"}}};
  if (has("<|start_header_id|>") && has("\"parameters\": "))
    return {CallSyntax::bare_json, {"<|python_tag|>"}, {quotes}};
  return {};
}

Markers reasoning_markers_of(std::string_view source) {
  if (contains(source, "<channel|>")) return {"<|channel>thought", "<channel|>"};
  if (contains(source, "[THINK]")) return {"[THINK]", "[/THINK]"};
  if (contains(source, "<think>") || contains(source, "</think>")) return {"<think>", "</think>"};
  return {};
}

/// Each is a function, alone or under "function".
std::vector<Tool> read_tools(const io::OrderedJson& listed) {
  std::vector<Tool> tools;
  for (const io::OrderedJson& entry : listed) {
    const io::OrderedJson& function = entry.contains("function") ? entry["function"] : entry;
    if (!function.contains("name") || !function["name"].is_string()) continue;
    Tool tool{function["name"].get<std::string>(), function.value("parameters", io::OrderedJson()),
              function.value("strict", io::OrderedJson()) == true};
    if (tool.parameters.is_null()) tool.parameters = {{"properties", io::OrderedJson::object()}};
    tools.push_back(std::move(tool));
  }
  return tools;
}

/// What follows the last message but the one that is continued. A marker in an earlier one is only text.
std::string_view last_turn(const ChatPrompt& prompt) {
  std::span<const TextRange> literal = prompt.literal;
  if (prompt.is_open && !literal.empty() && literal.back().end == prompt.text.size())
    literal = literal.first(literal.size() - 1);
  return std::string_view(prompt.text).substr(literal.empty() ? 0 : literal.back().end);
}

ReplyFormat::Start start_of(const ChatPrompt& prompt, const Markers& reasoning) {
  if (reasoning.open.empty()) return ReplyFormat::Start::in_answer;
  const std::string_view turn = last_turn(prompt);
  const size_t opened = turn.rfind(reasoning.open);
  if (opened != std::string_view::npos && !contains(turn.substr(opened), reasoning.close))
    return ReplyFormat::Start::in_reasoning;
  const bool is_over = prompt.is_open || trimmed(turn).ends_with(reasoning.close);
  return is_over ? ReplyFormat::Start::in_answer : ReplyFormat::Start::before_reasoning;
}

}  // namespace

ReplyFormat::ReplyFormat(const TokenizerState& tokenizer, const ChatOptions& chat, const ChatPrompt& prompt,
                         ReplyOptions given)
    : options(std::move(given)) {
  const io::OrderedJson listed = tools_of(chat);
  tools = read_tools(listed);
  if (options.tool_choice.empty()) options.tool_choice = "auto";
  const std::string& choice = options.tool_choice;
  require(choice != "required" || !tools.empty(), "tool_choice is 'required', but there are no tools");
  require(choice == "auto" || choice == "none" || choice == "required" || find_tool(choice) != nullptr,
          "tool_choice is '{}', expected 'auto', 'none', 'required' or the name of a tool", choice);

  const std::string_view source = choose_template(tokenizer.vocabulary, chat, !listed.is_null());
  style = call_style_of(source);
  reasoning = reasoning_markers_of(source);
  start = start_of(prompt, reasoning);
  if (style.syntax == CallSyntax::harmony) {
    reasoning = {};
    start = prompt.is_open ? Start::in_answer : Start::before_reasoning;
  }
  if (style.syntax == CallSyntax::gemma) dropped = {"<|tool_response>"};
  if (style.syntax == CallSyntax::bare_json) dropped = {"<|eom_id|>"};
  if (contains(source, "<response></response>")) dropped = {"<response>", "</response>"};
}

const Tool* ReplyFormat::find_tool(std::string_view name) const {
  const auto found = std::find_if(tools.begin(), tools.end(), [&](const Tool& tool) { return tool.name == name; });
  return found == tools.end() ? nullptr : &*found;
}

}  // namespace frit::llm
