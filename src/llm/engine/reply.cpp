#include "llm/engine/reply.hpp"

#include "core/fail.hpp"
#include "llm/constraints/reply_constraint.hpp"
#include "llm/model_state.hpp"

namespace frit::llm {

Reply::Reply(const Model& model, const EncodedPrompt& prompt, const GenerateOptions& options, bool parses)
    : tokenizer_(options.stop.empty() ? model.state().tokenizer : model.tokenizer()), text_(options.stop) {
  require(options.json_schema != "" && options.regex != "" && options.grammar != "",
          "the schema, regex or grammar is empty");
  require(prompt.chat || options.tool_choice.empty(), "tool_choice needs a list of messages, and not a text");
  ConstraintSpec spec{options.json_schema.value_or(""), options.regex.value_or(""), options.grammar.value_or("")};
  if (prompt.chat) {
    const TokenizerState& tokenizer = model.tokenizer().state();
    const ReplyOptions reading{options.tool_choice.empty() ? "auto" : options.tool_choice, !spec.empty()};
    const ReplyParser parser(tokenizer, options.chat(), *prompt.chat, reading);
    // A text that must follow a constraint cannot have reasoning in it.
    if (parses || (reading.is_constrained && !parser.format().may_call())) parser_ = parser;
    spec = reply_constraint(tokenizer, parser.format(), spec);
  }
  if (!spec.empty()) constraint = make_constraint(model.tokenizer().state(), spec, prompt.ends);
  require(!constraint || !options.ignore_end_tokens, "a constrained answer cannot ignore the end tokens");
  if (!options.ignore_end_tokens) ends_ = prompt.ends;
  drops_space_ =
      prompt.chat && !prompt.chat->is_open && !constraint && model.tokenizer().state().vocabulary.strips_first_space;
}

bool Reply::is_end(Token token) const { return std::ranges::find(ends_, token) != ends_.end(); }

void Reply::show(std::string_view bytes, bool is_last, Answer& part) {
  const auto append = [&](const ReplyDelta& delta) {
    part.text += delta.text;
    part.reasoning += delta.reasoning;
    part.tool_calls.insert(part.tool_calls.end(), delta.tool_calls.begin(), delta.tool_calls.end());
  };
  const std::string text = text_.push(bytes, is_last);
  append(parser_ ? parser_->push(text) : ReplyDelta{text, "", {}});
  if (parser_ && (is_last || text_.stopped())) append(parser_->finish());
  if (!text_.stopped()) return;
  part.finish = Finish::stop_string;
  part.stop = text_.stop();
}

void Reply::add(Token token, Answer& part) {
  std::string_view piece = tokenizer_ ? tokenizer_->state().piece(token) : "";
  if (std::exchange(drops_space_, false) && piece.starts_with(' ')) piece.remove_prefix(1);
  show(piece, false, part);
}

void Reply::finish(Finish reason, Answer& part) {
  part.finish = reason;
  show("", true, part);
}

}  // namespace frit::llm
