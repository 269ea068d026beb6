// Conversations, in the form of OpenAI's API.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frit/export.h"

namespace frit {

struct ToolCall {
  std::string id;
  std::string name;
  /// A JSON object.
  std::string arguments;
};

struct Message {
  /// Such as "system", "user", "assistant" or "tool".
  std::string role;
  std::string content;
  /// What the assistant thought before it answered.
  std::string reasoning{};
  std::vector<ToolCall> tool_calls{};
  /// For a tool's result: the call that it answers.
  std::string tool_call_id{};
  /// A JSON object of further members, such as a `name` or a `content` that is a list of parts. They win over those
  /// above.
  std::string extra{};
};

/// What has come of a reply since the last piece.
struct ReplyDelta {
  std::string text;
  std::string reasoning;
  /// Each is whole.
  std::vector<ToolCall> tool_calls;
};

/// From a JSON list of messages. All but the role and a content that is a string goes into `extra`.
FRIT_API std::vector<Message> parse_messages(std::string_view json);

/// How a conversation becomes a prompt.
struct ChatOptions {
  /// "chatml", "llama2", "llama3", "mistral" or "zephyr", in place of the model's template.
  std::string chat_format{};
  /// A template in Jinja, likewise.
  std::string chat_template{};
  /// A JSON list of the tools that the model may call.
  std::string tools{};
  /// A JSON object of further variables for the template, such as `enable_thinking`.
  std::string template_args{};
};

}  // namespace frit
