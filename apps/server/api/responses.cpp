// POST /v1/responses, which keeps nothing between requests
#include "server/api/blocks.hpp"
#include "server/api/conversation.hpp"

namespace frit::server {
namespace {

/// A response repeats what it was asked with.
Json empty_response(const Task& task) {
  Json response{{"id", new_id("resp_")},
                {"object", "response"},
                {"created_at", std::time(nullptr)},
                {"status", "in_progress"},
                {"error", nullptr},
                {"incomplete_details", nullptr},
                {"model", task.served.name},
                {"output", Json::array()},
                {"store", false},
                {"temperature", task.options.sampling.temperature},
                {"top_p", task.options.sampling.top_p},
                {"parallel_tool_calls", task.allows_several_calls},
                {"tool_choice", "auto"},
                {"tools", Json::array()},
                {"instructions", nullptr},
                {"metadata", Json::object()}};
  for (const char* key :
       {"tool_choice", "tools", "instructions", "metadata", "max_output_tokens", "reasoning", "text"}) {
    if (const Json& given = task.body.take(key); !given.is_null()) response[key] = given;
  }
  return response;
}

class ResponseWriter final : public BlockWriter {
 public:
  explicit ResponseWriter(const Task& task)
      : BlockWriter(task), tokenizer_(task.served.model.tokenizer()), response_(empty_response(task)) {}

  Json finish(const Usage& usage) override {
    response_["status"] = status();
    if (is_cut_short(ending())) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {
        {"input_tokens", usage.prompt_tokens},
        {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", usage.generated_tokens},
        {"output_tokens_details", {{"reasoning_tokens", std::min(reasoning_tokens_, usage.generated_tokens)}}},
        {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
    send(status(), {{"response", response_}});
    return response_;
  }

  void fail(const ApiError& error) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", "server_error"}, {"message", error.what()}};
    send("failed", {{"response", response_}});
  }

 private:
  /// For each kind of block.
  struct Spelling {
    const char* id_prefix;
    const char* content;
  };
  static const Spelling& spelling(const Block& block) {
    static constexpr Spelling kSpellings[] = {
        {"rs_", "reasoning_text"}, {"msg_", "output_text"}, {"fc_", "function_call_arguments"}};
    return kSpellings[static_cast<size_t>(block.kind)];
  }

  static Json content_part(const Block& block) {
    Json part{{"type", spelling(block).content}, {"text", block.text}};
    if (block.kind == Kind::text) part.update({{"annotations", Json::array()}, {"logprobs", Json::array()}});
    return part;
  }

  const char* status() const { return is_cut_short(ending()) ? "incomplete" : "completed"; }

  Json item(const Block& block, const char* state) const {
    Json made{{"id", item_id_}, {"status", state}};
    if (block.kind == Kind::call) {
      made.update({{"type", "function_call"},
                   {"call_id", block.call.id},
                   {"name", block.call.name},
                   {"arguments", block.text}});
      return made;
    }
    made["content"] = block.text.empty() ? Json::array() : Json::array({content_part(block)});
    if (block.kind == Kind::text) made.update({{"type", "message"}, {"role", "assistant"}});
    if (block.kind == Kind::reasoning) made.update({{"type", "reasoning"}, {"summary", Json::array()}});
    return made;
  }

  void send(const std::string& type, Json event) {
    event["type"] = "response." + type;
    event["sequence_number"] = sequence_number_++;
    send_event(event);
  }

  void send_about(const Block& block, const std::string& type, const char* key, const Json& value) {
    Json event{{"item_id", item_id_}, {"output_index", block.index}, {key, value}};
    if (block.kind != Kind::call) event["content_index"] = 0;
    if (type.starts_with("output_text")) event["logprobs"] = Json::array();
    send(type, std::move(event));
  }

  void begin(const Usage& /*usage*/) override {
    for (const char* type : {"created", "in_progress"}) send(type, {{"response", response_}});
  }

  void open(const Block& block) override {
    item_id_ = new_id(spelling(block).id_prefix);
    send("output_item.added", {{"output_index", block.index}, {"item", item(block, "in_progress")}});
    if (block.kind != Kind::call) send_about(block, "content_part.added", "part", content_part(block));
  }

  void grow(const Block& block, const std::string& text) override {
    send_about(block, spelling(block).content + std::string(".delta"), "delta", text);
  }

  void close(const Block& block) override {
    const bool is_call = block.kind == Kind::call;
    send_about(block, spelling(block).content + std::string(".done"), is_call ? "arguments" : "text", block.text);
    if (!is_call) send_about(block, "content_part.done", "part", content_part(block));
    const Json done = item(block, is_call ? "completed" : status());
    send("output_item.done", {{"output_index", block.index}, {"item", done}});
    response_["output"].push_back(done);
    if (block.kind == Kind::reasoning) reasoning_tokens_ += std::ssize(tokenizer_.encode(block.text));
  }

  const Tokenizer& tokenizer_;
  Json response_;
  std::string item_id_;
  int64_t sequence_number_ = 0;
  int64_t reasoning_tokens_ = 0;
};

void read_input_item(const Fields& item, Conversation& conversation) {
  const std::string type = item.one_of("type", {"message", "reasoning", "function_call", "function_call_output"});
  if (type == "message") {
    item.require("role");
    item.require("content");
    conversation.add_text(item.one_of("role", {"user", "assistant", "system", "developer"}),
                          read_text(item, "content"));
  } else if (type == "reasoning") {
    conversation.add_reasoning(read_text(item, item.take("content").empty() ? "summary" : "content"));
  } else if (type == "function_call") {
    conversation.add_call(
        {item.need<std::string>("call_id"), item.need<std::string>("name"), item.need<std::string>("arguments")});
  } else {
    conversation.add_result(item.need<std::string>("call_id"), read_text(item, "output"));
  }
  item.ignore_rest();
}

void read_input_items(const Fields& body, Conversation& conversation) {
  if (const auto instructions = body.get<std::string>("instructions")) conversation.add_text("system", *instructions);
  if (!body.take("input").is_array()) return conversation.add_text("user", body.need<std::string>("input"));
  for (const Fields& item : body.objects("input")) read_input_item(item, conversation);
}

void read_response_tools(const Fields& body, Conversation& conversation) {
  for (const Fields& tool : body.objects("tools")) {
    tool.one_of("type", {"function"});
    conversation.add_tool(tool, "parameters");
  }
  conversation.read_openai_tool_choice(/*is_nested=*/false);
}

void refuse_what_responses_lack(const Fields& body) {
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (!body.take(key).is_null())
      body.refuse(key, "cannot be used: frit stores nothing, so send all turns as the input");
  }
  body.allow_only("background", "false");
  body.allow_only("truncation", R"("disabled")");
  body.allow_only("top_logprobs", "0");
  body.object("stream_options").allow_only("include_obfuscation", "false");
  // The reasoning comes whole and as plain text, which a client can send back as it would the encrypted form.
  for (const std::string& extra : body.strings("include")) {
    if (extra != "reasoning.encrypted_content") body.refuse_value("include", R"(["reasoning.encrypted_content"])");
  }
  body.object("reasoning").one_of("summary", {"auto", "detailed"});
  body.object("text").allow_only("verbosity", R"("medium")");
}

}  // namespace

std::unique_ptr<Response> create_response(const Call& call) {
  const Fields& body = call.body;
  Task task(call);
  refuse_what_responses_lack(body);
  task.read_max_tokens("max_output_tokens");
  const Fields format = body.object("text").object("format");
  task.options.json_schema = read_schema(format, format);
  task.allows_several_calls = body.flag("parallel_tool_calls", true);
  body.ignore({"client_metadata"});

  Conversation conversation(body, task.served);
  read_input_items(body, conversation);
  read_response_tools(body, conversation);
  conversation.read_effort(body.object("reasoning"), "effort");
  conversation.give_to(task);
  return generate(task, std::make_unique<ResponseWriter>(task));
}

}  // namespace frit::server
