#include "server/api/conversation.hpp"

namespace frit::server {
namespace {

void append_text(Json& message, const char* key, const std::string& text, const char* separator) {
  const std::string earlier = message.value(key, "");
  message[key] = earlier.empty() ? text : earlier + separator + text;
}

/// Few templates know the newer name.
std::string usual_role(const std::string& role) { return role == "developer" ? "system" : role; }

}  // namespace

Conversation::Conversation(const Fields& body, const ServedModel& served)
    : body_(body),
      served_(served),
      template_args_(Json::parse(std::string_view(served.chat.template_args), nullptr, /*allow_exceptions=*/false)) {
  if (!template_args_.is_object()) template_args_ = Json::object();
  for (const auto& item : body.free_object("chat_template_kwargs").items()) template_args_[item.key()] = item.value();
}

void Conversation::read_openai_chat() {
  body_.require("messages");
  for (const Fields& message : body_.objects("messages")) {
    message.require("role");
    const std::string role = message.one_of("role", {"system", "developer", "user", "assistant", "tool"});
    message.allow_only("audio", "null");
    message.allow_only("function_call", "null");
    message.ignore_rest();
    messages_.push_back(message.json());
    messages_.back()["role"] = usual_role(role);
  }
  for (const Fields& tool : body_.objects("tools")) {
    tool.one_of("type", {"function"});
    tool.require("function");
    add_tool(tool.object("function"), "parameters");
    // Templates print a tool as it is, so its members keep their order.
    tools_.back() = tool.json();
  }
}

void Conversation::add_text(const std::string& role, const std::string& text) {
  if (role == "assistant") return add_answer(text);
  const std::string name = usual_role(role);
  if (name != "system" || messages_.empty() || messages_.back()["role"] != name) messages_.push_back({{"role", name}});
  append_text(messages_.back(), "content", text, "\n\n");
}

Json& Conversation::assistant_turn() {
  if (messages_.empty() || messages_.back()["role"] != "assistant")
    messages_.push_back({{"role", "assistant"}, {"content", ""}});
  return messages_.back();
}

void Conversation::add_reasoning(const std::string& text) {
  if (!text.empty()) append_text(assistant_turn(), "reasoning_content", text, "\n");
}

void Conversation::add_answer(const std::string& text) { append_text(assistant_turn(), "content", text, "\n"); }

void Conversation::add_call(const ToolCall& call) { assistant_turn()["tool_calls"].push_back(call_as_json(call)); }

void Conversation::add_result(const std::string& call_id, const std::string& text) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", call_id}, {"content", text}});
}

void Conversation::add_tool(const Fields& function, std::string_view schema_key) {
  Json described{{"name", function.need<std::string>("name")}};
  if (const auto text = function.get<std::string>("description")) described["description"] = *text;
  if (const Json& schema = function.free_object(schema_key); !schema.is_null()) described["parameters"] = schema;
  if (function.flag("strict")) described["strict"] = true;
  tools_.push_back({{"type", "function"}, {"function", described}});
}

void Conversation::force_tool(const Fields& named) {
  tool_choice_ = named.need<std::string>("name");
  if (tool_choice_.empty() || tool_choice_ == "auto" || tool_choice_ == "none" || tool_choice_ == "required")
    named.refuse_value("name", "a tool's name that is not also a tool_choice");
}

void Conversation::read_openai_tool_choice(bool is_nested) {
  if (!body_.take("tool_choice").is_object())
    return set_tool_mode(body_.one_of("tool_choice", {"auto", "none", "required"}));
  const Fields choice = body_.object("tool_choice");
  choice.one_of("type", {"function"});
  force_tool(is_nested ? choice.object("function") : choice);
}

void Conversation::set_thinking(const Fields& owner, std::string_view key, bool is_on) {
  const TemplateTraits& traits = served_.traits;
  if (traits.takes_enable_thinking) {
    template_args_["enable_thinking"] = is_on;
  } else if (is_on != (traits.opens_reasoning || traits.takes_reasoning_effort)) {
    owner.refuse(key, "cannot be followed: the model's chat template has no switch for reasoning");
  }
}

void Conversation::read_effort(const Fields& owner, std::string_view key) {
  if (owner.take(key).is_null()) return;
  const std::string effort = owner.one_of(key, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  set_thinking(owner, key, effort != "none");
  if (effort != "none" && served_.traits.takes_reasoning_effort) template_args_["reasoning_effort"] = effort;
}

ChatOptions Conversation::chat_options() const {
  if (!tools_.empty() && tool_choice_ != "none" && !served_.traits.takes_tools)
    body_.refuse("tools", "cannot be used: the model's chat template has no place for them");
  return {served_.chat.chat_format, served_.chat.chat_template,
          tools_.empty() || !served_.traits.takes_tools ? "" : to_text(tools_), to_text(template_args_)};
}

void Conversation::give_to(Task& task) const {
  const ChatOptions chat = chat_options();
  task.prompts = {parse_messages(to_text(messages_))};
  task.options.chat_format = chat.chat_format;
  task.options.chat_template = chat.chat_template;
  task.options.tools = chat.tools;
  task.options.template_args = chat.template_args;
  task.options.tool_choice = tool_choice_;
}

std::vector<Token> Conversation::encode() const {
  return served_.model.tokenizer().encode_chat(parse_messages(to_text(messages_)), chat_options());
}

Json call_as_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

std::string read_text(const Fields& owner, std::string_view key) {
  if (!owner.take(key).is_array()) return owner.get<std::string>(key).value_or("");
  std::string joined;
  for (const Fields& part : owner.objects(key)) {
    part.one_of("type", {"text", "input_text", "output_text", "reasoning_text", "summary_text"});
    joined += (joined.empty() ? "" : "\n") + part.need<std::string>("text");
    part.ignore_rest();
  }
  return joined;
}

std::optional<std::string> read_schema(const Fields& format, const Fields& details) {
  if (format.is_given()) format.require("type");
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  if (type == "json_object") return R"({"type": "object"})";
  // The schema is enforced whether or not it is called strict.
  details.ignore({"name", "description", "strict"});
  details.require("schema");
  return to_text(details.free_object("schema"));
}

}  // namespace frit::server
