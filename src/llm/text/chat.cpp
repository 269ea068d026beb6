// From a conversation to a prompt, through the model's template.
#include "llm/text/chat.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/text.hpp"
#include "io/utf8.hpp"
#include "llm/text/chat_formats.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/interpreter.hpp"
#include "llm/text/messages.hpp"

namespace frit {
namespace llm {
namespace {

using jinja::Origin;
using jinja::Text;
using jinja::Value;

/// It follows the text that is to be continued. Whether its space survives shows if the template trims that text.
constexpr std::string_view kOpenEnd = "FritOpenEnd ";

/// Every string in it counts as a message's text.
Value value_of(const OrderedJson& json) {
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), Origin::message);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    return json.get<double>();
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_null()) return jinja::None();
  if (json.is_array()) {
    jinja::Values items;
    for (const OrderedJson& item : json) items.push_back(value_of(item));
    return items;
  }
  jinja::Dict dict;
  for (const auto& item : json.items())
    dict.entries.emplace_back(Text(item.key(), Origin::message), value_of(item.value()));
  return dict;
}

/// Some templates spell a control token with the role, as in "<|user|>", so the usual roles count as their own text.
Value messages_value(const OrderedJson& messages) {
  static const std::unordered_set<std::string> usual{"system", "developer", "user",     "assistant",
                                                     "tool",   "ipython",   "function", "observation"};
  jinja::Values all;
  for (const OrderedJson& message : messages) {
    jinja::Dict dict = value_of(message).as_dict();
    if (const auto role = message["role"].get<std::string>(); usual.contains(role)) dict.set("role", Text(role));
    all.emplace_back(std::move(dict));
  }
  return all;
}

OrderedJson json_option(const std::string& text, const char* name, OrderedJson::value_t type) {
  if (text.empty()) return nullptr;
  OrderedJson json = with_subject(name, [&] { return io::parse_ordered_json(text); });
  require(json.is_null() || json.type() == type, "{} is {}, expected {}", name, json.type_name(),
          OrderedJson(type).type_name());
  return json;
}

int64_t input_bytes(std::span<const Message> messages, const ChatOptions& options) {
  constexpr size_t kFrame = 64;
  size_t bytes = options.tools.size() + options.template_args.size();
  for (const Message& each : messages) {
    bytes += kFrame + each.role.size() + each.content.size() + each.reasoning.size() + each.tool_call_id.size() +
             each.extra.size();
    for (const ToolCall& call : each.tool_calls)
      bytes += kFrame + call.id.size() + call.name.size() + call.arguments.size();
  }
  return static_cast<int64_t>(bytes);
}

/// Enough for a template that passes over its input many times, and looks through all messages for each of them.
jinja::Sandbox sandbox_for(std::span<const Message> messages, const ChatOptions& options) {
  const int64_t bytes = input_bytes(messages, options);
  const int64_t count = std::min<int64_t>(std::ssize(messages), 10'000);
  return {8'000'000 + 64 * bytes + 32 * count * count, 48'000'000 + 128 * bytes};
}

class Renderer {
 public:
  Renderer(std::string_view source, const Vocabulary& vocabulary, const ChatOptions& options, const OrderedJson& tools,
           bool asks)
      : template_(with_subject("the chat template", [&] { return jinja::Template(source); })) {
    variables_.set("add_generation_prompt", asks);
    for (const auto& [name, spelling] : vocabulary.named_tokens) variables_.set(Text(name), Text(spelling));
    variables_.set("tools", value_of(tools));
    variables_.set("documents", jinja::None());
    const OrderedJson arguments = json_option(options.template_args, "template_args", OrderedJson::value_t::object);
    for (const auto& item : arguments.items()) {
      require(item.key() != "messages" && item.key() != "tools", "template_args may not set '{}'", item.key());
      variables_.set(Text(item.key()), value_of(item.value()));
    }
  }

  /// A template that takes only strings would drop a list of parts, or print it as Python does. So parts stay as they
  /// are only if the same words come out as when they are joined.
  Text render(const OrderedJson& messages) {
    const OrderedJson joined = with_joined_parts(messages);
    if (joined == messages) return render_any_form(messages);
    const std::optional<Text> from_parts = attempt([&] { return render_any_form(messages); });
    if (!from_parts) return render_any_form(joined);
    const std::optional<Text> from_strings = attempt([&] { return render_any_form(joined); });
    return from_strings && words_of(*from_strings) != words_of(*from_parts) ? *from_strings : *from_parts;
  }

 private:
  static std::optional<Text> attempt(const std::function<Text()>& body) {
    try {
      return body();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// What the messages brought, without white space.
  static std::string words_of(const Text& text) {
    std::string words;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text.origin(i) == Origin::message && !contains(" \t\r\n", text.view().substr(i, 1))) words += text.view()[i];
    }
    return words;
  }

  Text render_as_given(const OrderedJson& messages) {
    variables_.set("messages", messages_value(messages));
    return with_subject("the chat template", [&] { return template_.render(variables_); });
  }

  /// Most templates want a call's arguments as an object, but some as a string, and some need a content beside it.
  Text render_any_form(const OrderedJson& messages) {
    const OrderedJson usual = with_parsed_arguments(messages);
    try {
      return render_as_given(usual);
    } catch (const Error&) {
      for (const OrderedJson& other : {with_empty_contents(usual), messages, with_empty_contents(messages),
                                       without_thinking_beside_calls(usual)}) {
        if (other == usual) continue;
        if (const std::optional<Text> text = attempt([&] { return render_as_given(other); })) return *text;
      }
      throw;
    }
  }

  jinja::Template template_;
  jinja::Dict variables_;
};

/// If it `asks`, the text ends with the opening of the assistant's turn.
Text render_chat(const Vocabulary& vocabulary, const OrderedJson& messages, const ChatOptions& options, bool asks) {
  const OrderedJson tools = tools_of(options);
  const std::string_view source = choose_template(vocabulary, options, !tools.is_null());
  require(tools.empty() || options.chat_format.empty(), "the chat format '{}' does not take tools",
          options.chat_format);
  return Renderer(source, vocabulary, options, tools, asks).render(messages);
}

}  // namespace

std::string_view choose_template(const Vocabulary& vocabulary, const ChatOptions& options, bool has_tools) {
  require(options.chat_format.empty() || options.chat_template.empty(),
          "give a chat format or a chat template, not both");
  if (!options.chat_template.empty()) return options.chat_template;
  if (!options.chat_format.empty()) return chat_format_called(options.chat_format);
  const auto& templates = vocabulary.chat_templates;
  require(!templates.empty(), "the model has no chat template: give it plain text, or name a chat format: {}",
          kChatFormatNames);
  const auto found = templates.find(has_tools && templates.contains("tool_use") ? "tool_use" : "default");
  require(found != templates.end(),
          "the model has a chat template named '{}', but none named 'default', so name a chat format",
          templates.begin()->first);
  return found->second;
}

OrderedJson tools_of(const ChatOptions& options) {
  return json_option(options.tools, "tools", OrderedJson::value_t::array);
}

std::vector<Token> ChatPrompt::encode(const TokenizerState& tokenizer) const {
  std::vector<Token> ids;
  tokenizer.encode(text, literal, ids);
  return ids;
}

ChatPrompt write_chat(const TokenizerState& tokenizer, std::span<const Message> messages, const ChatOptions& options) {
  OrderedJson json = messages_as_json(messages);
  std::string* open = open_text(json);
  if (open != nullptr) *open += kOpenEnd;
  const jinja::Sandbox sandbox = sandbox_for(messages, options);
  Text text = render_chat(tokenizer.vocabulary, json, options, open == nullptr);
  // Tokenizing takes far more memory than the text does.
  const int64_t most_bytes = 500'000 + 32 * input_bytes(messages, options);
  require(std::ssize(text.view()) <= most_bytes, "the chat template writes {} bytes, above the limit of {}",
          text.size(), most_bytes);
  if (open != nullptr) {
    const size_t end = text.view().rfind(trimmed(kOpenEnd));
    require(end != std::string_view::npos,
            "the chat template drops the assistant's last message, so it cannot be continued");
    const bool is_trimmed = !text.view().substr(end).starts_with(kOpenEnd);
    text = is_trimmed ? jinja::call_method(text.part(0, end), "rstrip").as_text() : text.part(0, end);
  }
  ChatPrompt prompt{.text = std::string(text.view()), .is_open = open != nullptr};
  io::require_utf8(prompt.text);
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.origin(at) != Origin::message) continue;
    if (prompt.literal.empty() || prompt.literal.back().end != at) prompt.literal.push_back({at, at});
    ++prompt.literal.back().end;
  }
  return prompt;
}

std::optional<Token> end_of_turn(const TokenizerState& tokenizer, const ChatOptions& options) {
  const std::array<Message, 2> messages{{{"user", "?"}, {"assistant", std::string(trimmed(kOpenEnd))}}};
  std::vector<Token> ids;
  try {
    const jinja::Sandbox sandbox = sandbox_for(messages, options);
    const Text text = render_chat(tokenizer.vocabulary, messages_as_json(messages), options, false);
    const size_t at = text.view().rfind(messages[1].content);
    if (at == std::string_view::npos) return std::nullopt;
    io::require_utf8(text.view());
    tokenizer.encode(trimmed(text.view().substr(at + messages[1].content.size())), {}, ids);
  } catch (const Error&) {
    return std::nullopt;  // The template refuses this conversation, though it took the caller's.
  }
  if (ids.empty()) return std::nullopt;
  const Vocabulary::Entry& first = tokenizer.vocabulary.tokens[ids[0]];
  return first.is_control() || (first.is_added() && first.spelling.starts_with("<|")) ? std::optional(ids[0])
                                                                                      : std::nullopt;
}

}  // namespace llm

bool Tokenizer::has_chat_format() const { return !state_->vocabulary.chat_templates.empty(); }

std::string_view Tokenizer::chat_template() const {
  const auto& templates = state_->vocabulary.chat_templates;
  return templates.contains("default") ? templates.at("default") : std::string_view();
}

std::vector<Token> Tokenizer::end_tokens() const {
  std::vector<Token> ends = state_->vocabulary.ends;
  if (const std::optional<Token> id = llm::end_of_turn(*state_, {})) ends.push_back(*id);
  std::unordered_set<Token> seen;
  std::erase_if(ends, [&](Token id) { return !seen.insert(id).second; });
  return ends;
}

std::string Tokenizer::render_chat(std::span<const Message> messages, const ChatOptions& options) const {
  return llm::write_chat(*state_, messages, options).text;
}

std::vector<Token> Tokenizer::encode_chat(std::span<const Message> messages, const ChatOptions& options) const {
  return llm::write_chat(*state_, messages, options).encode(*state_);
}

}  // namespace frit
