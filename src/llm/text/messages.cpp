#include "llm/text/messages.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit {
namespace llm {
namespace {

OrderedJson utf8_json(const std::string& text) {
  io::require_utf8(text);
  return text;
}

bool is_text_part(const OrderedJson& part) { return part["type"] == "text"; }

void check_content(const OrderedJson& content) {
  require(content.is_string() || content.is_array() || content.is_object(),
          "its content is neither text nor a list of parts");
}

/// A tool's result may be any list. Any other is one of parts.
void check_parts(const OrderedJson& parts) {
  for (const OrderedJson& part : parts) {
    require(part.contains("type") && part["type"].is_string(), "a part of its content has no 'type'");
    const auto type = part["type"].get<std::string>();
    require(type == "text" || type == "thinking", "a part of its content has the type '{}', but only text is supported",
            type);
    require(type != "text" || (part.contains("text") && part["text"].is_string()),
            "a part of its content has no 'text'");
  }
}

bool has_parts(const OrderedJson& message) {
  if (!message.contains("content") || !message["content"].is_array()) return false;
  const auto is_typed = [](const OrderedJson& part) { return part.contains("type") && is_text_part(part); };
  return message["role"] != "tool" ||
         (!message["content"].empty() && std::ranges::all_of(message["content"], is_typed));
}

OrderedJson message_as_json(const Message& given) {
  OrderedJson message{{"role", utf8_json(given.role)}, {"content", utf8_json(given.content)}};
  if (!given.reasoning.empty()) message["reasoning_content"] = utf8_json(given.reasoning);
  for (const auto& [id, name, arguments] : given.tool_calls) {
    const OrderedJson function{{"name", utf8_json(name)}, {"arguments", utf8_json(arguments)}};
    message["tool_calls"].push_back({{"id", utf8_json(id)}, {"type", "function"}, {"function", function}});
  }
  if (!given.tool_call_id.empty()) message["tool_call_id"] = utf8_json(given.tool_call_id);
  const OrderedJson extra = given.extra.empty() ? OrderedJson::object() : io::parse_ordered_json(given.extra);
  require(extra.is_object(), "its extra members are not a JSON object");
  for (const auto& item : extra.items()) {
    message[item.key()] = item.value();
    if (item.value().is_null()) message.erase(item.key());
  }
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (!message.contains(name)) continue;
    const OrderedJson reasoning = message[name];
    if (!message.contains("thinking")) message["thinking"] = reasoning;
    message["reasoning_content"] = reasoning;
    break;
  }
  require(
      message.contains("role") && message["role"].is_string() && !message["role"].get_ref<const std::string&>().empty(),
      "it needs a 'role'");
  require(message.contains("content") || message.contains("tool_calls") || message.contains("reasoning_content"),
          "it needs a 'content'");
  require(!message.contains("tool_calls") || message["tool_calls"].is_array(), "its tool_calls are not a list");
  if (message.contains("content")) check_content(message["content"]);
  if (has_parts(message)) check_parts(message["content"]);
  return message;
}

}  // namespace

OrderedJson messages_as_json(std::span<const Message> messages) {
  require(!messages.empty(), "the conversation has no messages");
  OrderedJson all = OrderedJson::array();
  for (const Message& each : messages)
    all.push_back(with_subject(fmt::format("message {}", all.size()), [&] { return message_as_json(each); }));
  return all;
}

OrderedJson with_parsed_arguments(OrderedJson messages) {
  for (OrderedJson& message : messages) {
    if (!message.contains("tool_calls")) continue;
    for (OrderedJson& call : message["tool_calls"]) {
      if (!call.contains("function") || !call["function"].contains("arguments")) continue;
      OrderedJson& arguments = call["function"]["arguments"];
      if (!arguments.is_string()) continue;
      const auto text = arguments.get<std::string>();
      try {
        if (OrderedJson parsed = io::parse_ordered_json(text.empty() ? "{}" : text); parsed.is_object())
          arguments = std::move(parsed);
      } catch (const Error&) {
        continue;  // A model may have written anything.
      }
    }
  }
  return messages;
}

OrderedJson with_empty_contents(OrderedJson messages) {
  for (OrderedJson& message : messages) message["content"] = message.value("content", OrderedJson(""));
  return messages;
}

OrderedJson without_thinking_beside_calls(OrderedJson messages) {
  for (OrderedJson& message : messages) {
    if (message.contains("tool_calls") && message.contains("content") && message["content"] != OrderedJson(""))
      message.erase("thinking");
  }
  return messages;
}

OrderedJson with_joined_parts(OrderedJson messages) {
  for (OrderedJson& message : messages) {
    if (!has_parts(message) || !std::ranges::all_of(message["content"], is_text_part)) continue;
    std::string joined;
    for (const OrderedJson& part : message["content"]) joined += part["text"].get<std::string>() + "\n";
    message["content"] = joined.substr(0, joined.size() - 1);
  }
  return messages;
}

std::string* open_text(OrderedJson& messages) {
  OrderedJson& last = messages.back();
  if (last["role"] != "assistant" || (last.contains("tool_calls") && !last["tool_calls"].empty())) return nullptr;
  if (!last.contains("content")) last["content"] = "";
  std::string* text = last["content"].get_ptr<std::string*>();
  if (!has_parts(last)) return text;
  for (OrderedJson& part : last["content"]) text = is_text_part(part) ? part["text"].get_ptr<std::string*>() : text;
  return text;
}

}  // namespace llm

std::vector<Message> parse_messages(std::string_view json) {
  io::OrderedJson list = with_subject("the messages", [&] { return io::parse_ordered_json(json); });
  require(list.is_array(), "the messages are not a list");
  std::vector<Message> messages;
  for (io::OrderedJson& members : list) {
    require(members.is_object(), "message {} is not an object with a 'role' and a 'content'", messages.size());
    Message& message = messages.emplace_back();
    for (const auto& [key, text] : {std::pair{"role", &message.role}, {"content", &message.content}}) {
      if (!members[key].is_string()) continue;
      *text = members[key].get<std::string>();
      members.erase(key);
    }
    if (!members.empty()) message.extra = members.dump();
  }
  return messages;
}

}  // namespace frit
