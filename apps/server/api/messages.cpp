// Anthropic's POST /v1/messages and /v1/messages/count_tokens
#include "server/api/blocks.hpp"
#include "server/api/conversation.hpp"

namespace frit::server {
namespace {

class MessageWriter final : public BlockWriter {
 public:
  explicit MessageWriter(const Task& task)
      : BlockWriter(task), message_{{"id", new_id("msg_")},      {"type", "message"},        {"role", "assistant"},
                                    {"model", task.served.name}, {"content", Json::array()}, {"stop_reason", nullptr},
                                    {"stop_sequence", nullptr}} {}

  Json finish(const Usage& usage) override {
    const Json delta{{"stop_reason", stop_reason()}, {"stop_sequence", text_or_null(stop_string())}};
    send_event({{"type", "message_delta"}, {"delta", delta}, {"usage", counts(usage)}});
    send_event({{"type", "message_stop"}});
    message_.update(delta);
    message_["usage"] = counts(usage);
    return message_;
  }

  void fail(const ApiError& error) override { send_event(error.for_anthropic()); }

 private:
  /// Here the input tokens are only those that were not cached.
  static Json counts(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
            {"cache_read_input_tokens", usage.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", usage.generated_tokens}};
  }

  static Json content(const Block& block) {
    if (block.kind == Kind::reasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    if (block.kind == Kind::text) return {{"type", "text"}, {"text", block.text}};
    const Json input = block.text.empty() ? Json::object() : Json::parse(std::string_view(block.text));
    return {{"type", "tool_use"}, {"id", block.call.id}, {"name", block.call.name}, {"input", input}};
  }

  const char* stop_reason() const {
    if (ending() == Finish::max_tokens) return "max_tokens";
    if (ending() == Finish::context_full) return "model_context_window_exceeded";
    if (ending() == Finish::stop_string) return "stop_sequence";
    return has_call_ ? "tool_use" : "end_turn";
  }

  void begin(const Usage& usage) override {
    message_["usage"] = counts(usage);
    send_event({{"type", "message_start"}, {"message", message_}});
  }

  void open(const Block& block) override {
    if (block.kind == Kind::call) has_call_ = true;
    send_event({{"type", "content_block_start"}, {"index", block.index}, {"content_block", content(block)}});
  }

  void grow(const Block& block, const std::string& text) override {
    constexpr std::pair<const char*, const char*> kDeltas[] = {
        {"thinking_delta", "thinking"}, {"text_delta", "text"}, {"input_json_delta", "partial_json"}};
    const auto [type, key] = kDeltas[static_cast<size_t>(block.kind)];
    send_event({{"type", "content_block_delta"}, {"index", block.index}, {"delta", {{"type", type}, {key, text}}}});
  }

  void close(const Block& block) override {
    message_["content"].push_back(content(block));
    send_event({{"type", "content_block_stop"}, {"index", block.index}});
  }

  Json message_;
  bool has_call_ = false;
};

void read_assistant_blocks(const Fields& message, Conversation& conversation) {
  for (const Fields& block : message.objects("content")) {
    const std::string type = block.one_of("type", {"text", "thinking", "tool_use"});
    if (type == "text") {
      conversation.add_answer(block.need<std::string>("text"));
    } else if (type == "thinking") {
      conversation.add_reasoning(block.need<std::string>("thinking"));
    } else {
      block.require("input");
      conversation.add_call(
          {block.need<std::string>("id"), block.need<std::string>("name"), to_text(block.free_object("input"))});
    }
    block.ignore_rest();
  }
}

/// Each tool's result is a message of its own, and they come before the text.
void read_user_blocks(const Fields& message, Conversation& conversation) {
  std::optional<std::string> text;
  for (const Fields& block : message.objects("content")) {
    if (block.one_of("type", {"text", "tool_result"}) == "text") {
      text = (text ? *text + "\n" : "") + block.need<std::string>("text");
    } else {
      conversation.add_result(block.need<std::string>("tool_use_id"),
                              (block.flag("is_error") ? "Error: " : "") + read_text(block, "content"));
    }
    block.ignore_rest();
  }
  if (text) conversation.add_text("user", *text);
}

void read_turns(const Fields& body, Conversation& conversation) {
  if (!body.take("system").is_null()) conversation.add_text("system", read_text(body, "system"));
  body.require("messages");
  for (const Fields& message : body.objects("messages")) {
    message.require("role");
    message.require("content");
    const std::string role = message.one_of("role", {"user", "assistant", "system"});
    if (role == "system" || !message.take("content").is_array()) {
      conversation.add_text(role, read_text(message, "content"));
    } else if (role == "user") {
      read_user_blocks(message, conversation);
    } else {
      read_assistant_blocks(message, conversation);
    }
  }
}

void read_message_tools(const Fields& body, Conversation& conversation) {
  for (const Fields& tool : body.objects("tools")) {
    tool.one_of("type", {"custom"});
    tool.ignore({"cache_control", "eager_input_streaming"});
    conversation.add_tool(tool, "input_schema");
  }
  const Fields choice = body.object("tool_choice");
  const std::string type = choice.one_of("type", {"auto", "none", "any", "tool"});
  if (type == "tool") return conversation.force_tool(choice);
  conversation.set_tool_mode(type == "any" ? "required" : type);
}

void read_thinking(const Fields& body, Conversation& conversation) {
  // Anthropic's default, which asks for nothing.
  const Fields output = body.object("output_config");
  if (output.take("effort") != "high") conversation.read_effort(output, "effort");
  const Fields thinking = body.object("thinking");
  const std::string type = thinking.one_of("type", {"adaptive", "enabled", "disabled"});
  if (type != "adaptive") conversation.set_thinking(body, "thinking", type == "enabled");
  thinking.one_of("display", {"summarized"});
  const std::optional<int64_t> budget = thinking.get<int64_t>("budget_tokens");
  if (budget && *budget < body.get_within<int64_t>("max_tokens", 0, INT32_MAX).value_or(0) - 1)
    thinking.refuse("budget_tokens", "cannot be enforced: make it max_tokens - 1, or use the type \"adaptive\"");
  // An edit that keeps all the thinking changes nothing.
  for (const Fields& edit : body.object("context_management").objects("edits")) {
    edit.one_of("type", {"clear_thinking_20251015"});
    edit.require("keep");
    edit.allow_only("keep", R"("all")");
  }
}

Conversation read_message_conversation(const Fields& body, const ServedModel& served) {
  Conversation conversation(body, served);
  read_turns(body, conversation);
  read_message_tools(body, conversation);
  read_thinking(body, conversation);
  return conversation;
}

}  // namespace

std::unique_ptr<Response> create_message(const Call& call) {
  const Fields& body = call.body;
  Task task(call);
  body.require("max_tokens");
  task.read_max_tokens("max_tokens");
  task.read_stop("stop_sequences");
  const Fields format = body.object("output_config").object("format");
  task.options.json_schema = read_schema(format, format);
  task.allows_several_calls = !body.object("tool_choice").flag("disable_parallel_tool_use");
  body.ignore({"speed", "inference_geo"});
  read_message_conversation(body, task.served).give_to(task);
  return generate(task, std::make_unique<MessageWriter>(task));
}

std::unique_ptr<Response> count_message_tokens(const Call& call) {
  const Fields& body = call.body;
  const Conversation conversation = read_message_conversation(body, call.model(Ability::generate));
  // These do not change the prompt.
  body.ignore({"cache_control", "speed"});
  body.object("output_config").ignore({"format"});
  body.object("tool_choice").ignore({"disable_parallel_tool_use"});
  body.finish();
  return json_response({{"input_tokens", conversation.encode().size()}});
}

}  // namespace frit::server
