// POST /v1/chat/completions
#include "server/api/choices.hpp"
#include "server/api/conversation.hpp"

namespace frit::server {
namespace {

class ChatWriter final : public ChoiceWriter {
 public:
  explicit ChatWriter(const Task& task)
      : ChoiceWriter(task, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        tokenizer_(task.served.model.tokenizer()),
        has_logprobs_(task.options.logprobs.has_value()),
        sent_(task.options.n) {}

 private:
  struct Sent {
    bool role = false;
    int64_t calls = 0;
  };

  Json chunk_choice(size_t index, const Request& /*request*/, const Answer& part) override {
    Sent& sent = sent_[index];
    Json delta = Json::object();
    if (!std::exchange(sent.role, true)) delta = {{"role", "assistant"}, {"content", ""}};
    if (!part.reasoning.empty()) delta["reasoning_content"] = part.reasoning;
    if (!part.text.empty()) delta["content"] = part.text;
    for (const ToolCall& call : part.tool_calls) {
      delta["tool_calls"].push_back(call_as_json(call));
      if (streams()) delta["tool_calls"].back()["index"] = sent.calls;
      ++sent.calls;
    }
    Json reason = finish_reason(part.finish);
    if (delta.empty() && part.logprobs.empty() && reason.is_null()) return nullptr;
    if (reason == "stop" && sent.calls > 0) reason = "tool_calls";
    return {{"index", index}, {"delta", std::move(delta)}, {"logprobs", logprobs(part)}, {"finish_reason", reason}};
  }

  Json whole_choice(Json sum) const override {
    Json message = std::move(sum["delta"]);
    if (message.contains("tool_calls")) message["content"] = text_or_null(message.value("content", ""));
    message["refusal"] = nullptr;
    sum.erase("delta");
    sum["message"] = std::move(message);
    return sum;
  }

  Json logprobs(const Answer& part) const {
    if (!has_logprobs_) return nullptr;
    Json content = Json::array();
    for (const Logprob& each : part.logprobs) {
      content.push_back(describe(each.token, each.logprob));
      Json& best = content.back()["top_logprobs"] = Json::array();
      for (const auto& [token, logprob] : each.alternatives) best.push_back(describe(token, logprob));
    }
    return {{"content", std::move(content)}, {"refusal", nullptr}};
  }

  Json describe(Token token, double logprob) const {
    Json bytes = Json::array();
    for (const char byte : tokenizer_.token_bytes(token)) bytes.push_back(static_cast<uint8_t>(byte));
    return {{"token", token_text(tokenizer_, token)}, {"logprob", finite_logprob(logprob)}, {"bytes", bytes}};
  }

  const Tokenizer& tokenizer_;
  bool has_logprobs_;
  std::vector<Sent> sent_;
};

std::optional<int64_t> read_chat_logprobs(const Fields& body) {
  const int64_t alternatives = body.get_within<int64_t>("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (body.flag("logprobs")) return alternatives;
  if (alternatives > 0) body.refuse("top_logprobs", "needs logprobs to be true");
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Response> create_chat_completion(const Call& call) {
  const Fields& body = call.body;
  Task task(call);
  read_choice_options(task);
  task.read_max_tokens("max_tokens");
  task.read_max_tokens("max_completion_tokens");
  task.options.logprobs = read_chat_logprobs(body);
  const Fields format = body.object("response_format");
  task.options.json_schema = read_schema(format, format.object("json_schema"));
  task.allows_several_calls = body.flag("parallel_tool_calls", true);
  body.allow_only("modalities", R"(["text"])");
  body.allow_only("verbosity", R"("medium")");
  // A predicted output changes only the speed.
  body.ignore({"prediction"});

  Conversation conversation(body, task.served);
  conversation.read_openai_chat();
  conversation.read_openai_tool_choice(/*is_nested=*/true);
  conversation.read_effort(body, "reasoning_effort");
  conversation.give_to(task);
  return generate(task, std::make_unique<ChatWriter>(task));
}

}  // namespace frit::server
