#include "llm/constraints/reply_constraint.hpp"

#include <fmt/format.h>

#include "core/fail.hpp"
#include "llm/constraints/schema_grammar.hpp"

namespace frit::llm {
namespace {

#if FRIT_HAS_CONSTRAINTS

/// For a tool that is not strict, and whose schema cannot be enforced: the same names, with any values.
io::OrderedJson loosened(const io::OrderedJson& parameters) {
  io::OrderedJson schema = io::OrderedJson::object();
  if (!parameters.contains("properties") || !parameters["properties"].is_object()) return schema;
  for (const auto& item : parameters["properties"].items()) schema["properties"][item.key()] = true;
  if (parameters.contains("required") && parameters["required"].is_array()) schema["required"] = parameters["required"];
  return schema;
}

class FrameWriter {
 public:
  FrameWriter(const TokenizerState& tokenizer, const ReplyFormat& format) : tokenizer_(tokenizer), format_(format) {}

  std::string write(bool has_answer) {
    writer_.define(kFrameRule, reasoning() + " " + choice_expression(endings(has_answer)));
    return writer_.text();
  }

 private:
  bool is(CallSyntax syntax) const { return format_.style.syntax == syntax; }

  /// A control token stands for itself, and anything else for its spelling.
  std::string marker(std::string_view text) const {
    std::vector<Token> ids;
    tokenizer_.encode(text, {}, ids);
    if (ids.empty()) return literal_expression(text);
    const Vocabulary::Entry& first = tokenizer_.vocabulary.tokens[ids[0]];
    if (!first.is_control() || !text.starts_with(first.spelling)) return literal_expression(text);
    return fmt::format("Token({}) {}", ids[0], literal_expression(text.substr(first.spelling.size())));
  }

  std::string text_without(std::initializer_list<std::string_view> markers) {
    std::vector<std::string> excluded;
    for (const std::string_view each : markers) {
      if (!each.empty()) excluded.emplace_back(each);
    }
    return writer_.rule("text", text_without_expression(excluded));
  }

  std::string harmony_text() { return text_without({"<|end|>", "<|start|>", "<|call|>", "<|return|>"}); }

  /// A message that may come before the last.
  std::string harmony_message(std::string_view channel) {
    return fmt::format(R"(({} "{}" {} {} {} {} "assistant")?)", marker("<|channel|>"), channel, marker("<|message|>"),
                       harmony_text(), marker("<|end|>"), marker("<|start|>"));
  }

  std::string harmony_type() const {
    return fmt::format(R"((" " ({})? "json")? {})", marker("<|constrain|>"), marker("<|message|>"));
  }

  std::string reasoning() {
    if (format_.start == ReplyFormat::Start::in_answer) return R"("")";
    if (is(CallSyntax::harmony)) return harmony_message("analysis");
    const Markers& markers = format_.reasoning;
    const std::string rest = fmt::format(R"({} {} "\n"{{0,2}})", text_without({markers.close}), marker(markers.close));
    return format_.start == ReplyFormat::Start::in_reasoning ? rest
                                                             : fmt::format("({} {})?", marker(markers.open), rest);
  }

  /// What may follow the reasoning.
  std::vector<std::string> endings(bool has_answer) {
    const bool is_free = format_.options.tool_choice == "auto" || format_.options.tool_choice == "none";
    if (!is_free) return {calls()};
    if (is(CallSyntax::harmony)) {
      const std::string answer = has_answer ? "root" : harmony_text();
      if (format_.start == ReplyFormat::Start::in_answer) return {answer};
      const std::string last = fmt::format(R"({} "final" {} {})", marker("<|channel|>"), harmony_type(), answer);
      if (!format_.may_call()) return {last};
      return {last, (has_answer ? "" : harmony_message("commentary")) + " " + calls()};
    }
    const std::string answer = has_answer ? "root" : text_without({format_.style.call.open, format_.reasoning.open});
    if (!format_.may_call() || is(CallSyntax::none)) return {answer};
    if (has_answer) return {answer, calls()};
    if (is(CallSyntax::bare_json)) return {R"([^{ \t\r\n] )" + answer, calls()};
    return {fmt::format("{} ({})?", answer, calls())};
  }

  std::string calls() {
    const std::string& choice = format_.options.tool_choice;
    const bool is_named = choice != "auto" && choice != "required";
    std::vector<std::string> choices;
    for (const Tool& tool : format_.tools) {
      if (!is_named || tool.name == choice) choices.push_back(call(tool));
    }
    std::string one = writer_.rule("call", choice_expression(choices));
    if (is(CallSyntax::harmony)) return one;
    const std::string open = marker(format_.style.call.open);
    const std::string close = marker(format_.style.call.close);
    if (is(CallSyntax::bare_json)) return fmt::format("({})? {}", open, one);
    if (is(CallSyntax::json_list) || is(CallSyntax::python)) {
      const std::string more = is_named ? "" : fmt::format(R"(("," " "? {})*)", one);
      return fmt::format(R"({} " "? "[" {} {} "]" {})", open, one, more, close);
    }
    const std::string marked = fmt::format("{} {} {}", open, one, close);
    return is_named ? marked : fmt::format(R"({0} ("\n"? {0})*)", marked);
  }

  /// One call, without the markers round it.
  std::string call(const Tool& tool) {
    const std::string name = literal_expression(tool.name);
    const std::string values = with_subject("the tool " + tool.name, [&] { return arguments(tool); });
    switch (format_.style.syntax) {
      case CallSyntax::xml: return fmt::format(R"("\n<function=" {} ">\n" {} "</function>\n")", name, values);
      case CallSyntax::key_value: return fmt::format(R"({} "\n"? {})", name, values);
      case CallSyntax::name_and_json: return fmt::format("{} {} {}", name, marker("[ARGS]"), values);
      case CallSyntax::gemma: return fmt::format(R"("call:" {} "{{" {} "}}")", name, values);
      case CallSyntax::python: return fmt::format(R"x({} "(" {} ")")x", name, values);
      case CallSyntax::harmony:
        return fmt::format(R"((" to=functions." {0} {1} "commentary" | {1} "commentary to=functions." {0}) {2} {3})",
                           name, marker("<|channel|>"), harmony_type(), values);
      default:
        return fmt::format(R"({0} "{{\"name\":" " "? {1} "," " "? "\"{2}\":" " "? {3} "}}" {0})",
                           is(CallSyntax::json) ? R"("\n"?)" : "", literal_expression(io::to_text(tool.name)),
                           is(CallSyntax::bare_json) ? "parameters" : "arguments", values);
    }
  }

  std::string arguments(const Tool& tool) {
    if (tool.is_strict || can_enforce(tool.parameters)) return write_arguments(writer_, tool.parameters);
    return write_arguments(writer_, loosened(tool.parameters));
  }

  bool can_enforce(const io::OrderedJson& schema) const {
    try {
      GrammarWriter trial("");
      write_arguments(trial, schema);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::string write_arguments(GrammarWriter& writer, const io::OrderedJson& schema) const {
    return SchemaGrammar(writer, schema, value_syntax()).value(kJsonObject);
  }

  ValueSyntax value_syntax() const {
    const auto argument = [](const std::string& before, const std::string& between, const std::string& after) {
      return [=](const std::string& name, const std::string& value) {
        return fmt::format("{} {} {} {} {}", before, literal_expression(name), between, value, after);
      };
    };
    const Markers& string = format_.style.strings[0];
    switch (format_.style.syntax) {
      case CallSyntax::xml:
        return {.argument = argument(R"("<parameter=")", R"(">\n")", R"("\n</parameter>\n")"),
                .argument_end_text = std::string(string.close)};
      case CallSyntax::key_value:
        return {.argument = argument(marker("<arg_key>"), marker("</arg_key>") + R"( "\n"? )" + marker(string.open),
                                     marker(string.close) + R"( "\n"?)"),
                .argument_end_text = std::string(string.close)};
      case CallSyntax::gemma:
        return {.quote = marker(string.open),
                .quote_text = std::string(string.open),
                .argument = argument("", R"(":")", ""),
                .argument_separator = R"(",")"};
      case CallSyntax::python:
        return {.is_python = true, .argument = argument("", R"("=")", ""), .argument_separator = R"("," " "?)"};
      default: return {};
    }
  }

  const TokenizerState& tokenizer_;
  const ReplyFormat& format_;
  GrammarWriter writer_{"frit."};
};

std::string write_frame(const TokenizerState& tokenizer, const ReplyFormat& format, bool has_answer) {
  return FrameWriter(tokenizer, format).write(has_answer);
}

#else

std::string write_frame(const TokenizerState& /*tokenizer*/, const ReplyFormat& /*format*/, bool /*has_answer*/) {
  refuse_constraints();
}

#endif

}  // namespace

ConstraintSpec reply_constraint(const TokenizerState& tokenizer, const ReplyFormat& format, ConstraintSpec answer) {
  const std::string& choice = format.options.tool_choice;
  const bool has_style = format.style.syntax != CallSyntax::none;
  const bool has_strict =
      std::any_of(format.tools.begin(), format.tools.end(), [](const Tool& tool) { return tool.is_strict; });
  const bool binds_calls = format.may_call() && (choice != "auto" || has_strict);
  require(has_style || !binds_calls,
          "the chat template writes tool calls in no style that frit knows, so tool_choice and strict tools cannot be "
          "enforced");
  require(!binds_calls || choice == "auto" || format.style.syntax != CallSyntax::harmony ||
              format.start != ReplyFormat::Start::in_answer,
          "a message that is continued cannot become a call in this model's format");
  const bool speaks_of_calls = has_style && !format.tools.empty();
  const bool needs_frame = answer.empty()
                               ? binds_calls || (speaks_of_calls && choice == "none")
                               : format.start != ReplyFormat::Start::in_answer || (has_style && format.may_call());
  if (needs_frame) answer.frame = write_frame(tokenizer, format, !answer.empty());
  return answer;
}

}  // namespace frit::llm
