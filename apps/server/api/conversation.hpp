#pragma once

#include "server/api/task.hpp"

namespace frit::server {

/// Messages and tools in the form of OpenAI's chat completions, which templates take. The other APIs translate into it.
class Conversation {
 public:
  /// Reads `chat_template_kwargs`.
  Conversation(const Fields& body, const ServedModel& served);

  /// Reads `messages` and `tools`, which are in that form already.
  void read_openai_chat();

  /// A system message that follows another is joined to it, as many templates take only one.
  void add_text(const std::string& role, const std::string& text);
  /// These add to the assistant's last message, or begin one.
  void add_reasoning(const std::string& text);
  void add_answer(const std::string& text);
  void add_call(const ToolCall& call);
  void add_result(const std::string& call_id, const std::string& text);

  /// Reads a function's `name`, `description`, `strict`, and its schema from `schema_key`.
  void add_tool(const Fields& function, std::string_view schema_key);
  /// "auto", "none" or "required".
  void set_tool_mode(std::string mode) { tool_choice_ = std::move(mode); }
  /// The model must call the tool with this object's `name`.
  void force_tool(const Fields& named);
  /// Chat completions nest the tool's name under "function", and responses do not.
  void read_openai_tool_choice(bool is_nested);

  /// These tell the template how to reason. If it has no place for that, they refuse `key`.
  void set_thinking(const Fields& owner, std::string_view key, bool is_on);
  void read_effort(const Fields& owner, std::string_view key);

  void give_to(Task& task) const;
  std::vector<Token> encode() const;

 private:
  Json& assistant_turn();
  ChatOptions chat_options() const;

  Fields body_;
  const ServedModel& served_;
  Json messages_ = Json::array();
  Json tools_ = Json::array();
  Json template_args_;
  std::string tool_choice_;
};

Json call_as_json(const ToolCall& call);

/// A member that is a string, or a list of parts that are all text. Those are joined with line breaks.
std::string read_text(const Fields& owner, std::string_view key);

/// The JSON schema that a format of the type "text", "json_object" or "json_schema" asks for. `details` has the schema.
std::optional<std::string> read_schema(const Fields& format, const Fields& details);

}  // namespace frit::server
