// Templates for models that come without one.
#include "llm/text/chat_formats.hpp"

#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr const char* kChatMl = R"(
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}{% endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }})";

constexpr const char* kLlama3 = R"(
{%- macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}{% endmacro %}
{{- bos_token }}
{%- for message in messages %}{{ header(message.role) + message.content|trim + '<|eot_id|>' }}{% endfor %}
{{- header('assistant') if add_generation_prompt }})";

constexpr const char* kZephyr = R"(
{%- for message in messages %}{{ '<|' + message.role + '|>\n' + message.content ~ eos_token ~ '\n' }}{% endfor %}
{{- '<|assistant|>\n' if add_generation_prompt }})";

/// For formats whose system message is part of the user's first.
constexpr const char* kTurns = R"(
{%- set system = messages[0].content if messages[0].role == 'system' else none %}
{%- set turns = messages if system is none else messages[1:] %}
{{- raise_exception("this chat format needs a user's message") if not turns }}
{%- for turn in turns %}
  {%- if turn.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception("this chat format needs 'user' and 'assistant' in turn, but has '%s' at turn %d" % (turn.role, loop.index0)) }}
  {%- endif %}
{%- endfor %})";

constexpr const char* kLlama2 = R"(
{%- for turn in turns %}
  {%- set opening = '<<SYS>>\n' + system + '\n<</SYS>>\n\n' if loop.first and system is not none else '' %}
  {%- if turn.role == 'user' %}{{ bos_token }}[INST] {{ (opening + turn.content)|trim }} [/INST]
  {%- else %}{{ ' ' + turn.content|trim + ' ' ~ eos_token }}{% endif %}
{%- endfor %})";

constexpr const char* kMistral = R"(
{{- bos_token }}
{%- for turn in turns %}
  {%- set opening = system + '\n\n' if loop.first and system is not none else '' %}
  {%- if turn.role == 'user' %}[INST] {{ opening + turn.content }} [/INST]
  {%- else %}{{ turn.content ~ eos_token }}{% endif %}
{%- endfor %})";

}  // namespace

std::string_view chat_format_called(std::string_view name) {
  static const std::map<std::string, std::string> formats{{"chatml", kChatMl},
                                                          {"llama2", std::string(kTurns) + kLlama2},
                                                          {"llama3", kLlama3},
                                                          {"mistral", std::string(kTurns) + kMistral},
                                                          {"zephyr", kZephyr}};
  const auto found = formats.find(lower_case(name));
  require(found != formats.end(), "unknown chat format '{}', expected {}", name, kChatFormatNames);
  return found->second;
}

}  // namespace frit::llm
