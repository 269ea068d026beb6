#include "llm/text/reply_parser.hpp"

#include <random>
#include <utility>

#include "core/text.hpp"
#include "llm/text/tool_calls.hpp"

namespace frit::llm {
namespace {

bool is_layout(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

/// Nine letters and digits, as Mistral's templates insist.
std::string next_call_id(uint64_t& state, const ToolCall& call) {
  constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::mt19937_64 random(state ^ std::hash<std::string>()(call.name + call.arguments));
  std::string id(9, ' ');
  for (char& c : id) c = kAlphabet[random() % kAlphabet.size()];
  state = random();
  return id;
}

}  // namespace

void ReplyParser::Trimmed::append(char byte, std::string& output) {
  if (is_layout(byte)) {
    if (!follows_marker || (has_text && held.empty())) held += byte;
    return;
  }
  output += std::exchange(held, "");
  output += byte;
  has_text = true;
  follows_marker = false;
}

void ReplyParser::Trimmed::pass_marker() {
  if (!has_text) held.clear();
  follows_marker = true;
}

ReplyParser::ReplyParser(const TokenizerState& tokenizer, const ChatOptions& chat, const ChatPrompt& prompt,
                         ReplyOptions options)
    : format_(std::make_shared<ReplyFormat>(tokenizer, chat, prompt, std::move(options))),
      id_state_(std::hash<std::string>()(prompt.text)) {
  const bool is_harmony = format_->style.syntax == CallSyntax::harmony;
  if (format_->start == ReplyFormat::Start::in_reasoning) enter(Part::reasoning);
  if (format_->start == ReplyFormat::Start::before_reasoning && is_harmony) enter(Part::header);
  if (prompt.is_open) reasoning_.follows_marker = false;
  is_verbatim_ = !is_harmony && format_->reasoning.open.empty() && !format_->may_call();
}

ReplyDelta ReplyParser::push(std::string_view text) {
  input_ += text;
  return scan(false);
}

ReplyDelta ReplyParser::finish() { return scan(true); }

ReplyDelta ReplyParser::scan(bool is_end) {
  is_end_ = is_end;
  for (must_wait_ = false; at_ < input_.size() && !must_wait_;) {
    switch (part_) {
      case Part::text: step_in_text(); break;
      case Part::reasoning: step_in_reasoning(); break;
      case Part::call: step_in_call(); break;
      case Part::header: step_in_header(); break;
    }
  }
  input_.erase(0, std::exchange(at_, 0));
  if (is_end && part_ == Part::call) end_call();
  // A header with no marker in it was an answer.
  if (is_end && part_ == Part::header && call_.source == call_.shown && !contains(call_.source, "to="))
    write_text(std::exchange(call_, {}).shown);
  if (is_end && !text_.follows_marker) delta_.text += std::exchange(text_.held, "");
  return std::exchange(delta_, {});
}

bool ReplyParser::take(std::string_view marker) {
  if (marker.empty() || must_wait_) return false;
  const std::string_view rest = std::string_view(input_).substr(at_);
  if (rest.starts_with(marker)) {
    at_ += marker.size();
    return true;
  }
  must_wait_ = !is_end_ && marker.starts_with(rest);
  return false;
}

std::optional<char> ReplyParser::take_byte() { return must_wait_ ? std::nullopt : std::optional(input_[at_++]); }

void ReplyParser::enter(Part part) {
  part_ = part;
  call_ = {};
  text_.pass_marker();
  reasoning_.pass_marker();
}

void ReplyParser::write_text(std::string_view text) {
  for (const char byte : text) text_.append(byte, delta_.text);
}

void ReplyParser::step_in_text() {
  const ReplyFormat& format = *format_;
  if (is_verbatim_) {
    delta_.text.append(input_, std::exchange(at_, input_.size()));
    return;
  }
  if (step_to_next_message()) return;
  if (take(format.reasoning.open)) return enter(Part::reasoning);
  if (format.may_call() && take(format.style.call.open)) return enter(Part::call);
  const auto take_any = [&](const auto& markers) {
    return std::any_of(markers.begin(), markers.end(), [&](std::string_view marker) { return take(marker); });
  };
  if (take(format.reasoning.close) || take_any(format.dropped) || (format.may_call() && take(format.style.call.close)))
    return enter(Part::text);
  if (must_wait_) return;
  const char next = input_[at_];
  if (format.style.syntax == CallSyntax::bare_json && format.may_call() && !text_.has_text) {
    if (next == '{') return enter(Part::call);
    if (text_.follows_marker && take(";")) return;
  }
  // Only line breaks part a constrained answer from the marker before it.
  if (format.options.is_constrained && !(text_.follows_marker && next == '\n')) {
    is_verbatim_ = true;
    return;
  }
  text_.append(input_[at_++], delta_.text);
}

void ReplyParser::step_in_reasoning() {
  if (step_to_next_message()) return;
  if (take(format_->reasoning.close)) return enter(Part::text);
  // Some models open it again after the prompt has.
  if (!reasoning_.has_text && take(format_->reasoning.open)) return;
  if (const std::optional<char> byte = take_byte()) reasoning_.append(*byte, delta_.reasoning);
}

void ReplyParser::step_in_call() {
  const CallStyle& style = format_->style;
  const auto keep_marker = [&](std::string_view marker) {
    call_.source += marker;
    call_.shown += marker.size() == 1 ? marker : " ";
  };
  if (call_.string) {
    const std::string_view close = call_.string->close;
    if (!call_.is_escaped && take(close)) {
      call_.string.reset();
      return keep_marker(close);
    }
  } else {
    if (step_to_next_message()) return;
    if (take(style.call.close)) return end_call();
    if (take(style.call.open)) {
      end_call();
      return enter(Part::call);
    }
    for (const Markers& string : style.strings) {
      if (!take(string.open)) continue;
      call_.string = string;
      return keep_marker(string.open);
    }
    for (const std::string_view marker : style.inner) {
      if (take(marker)) return keep_marker(marker);
    }
  }
  const std::optional<char> byte = take_byte();
  if (!byte) return;
  call_.source += *byte;
  call_.shown += *byte;
  if (call_.string) {
    call_.is_escaped = !call_.is_escaped && *byte == '\\' && call_.string->close.size() == 1;
  } else if (*byte == '{' || *byte == '[') {
    ++call_.depth;
  } else if ((*byte == '}' || *byte == ']') && --call_.depth <= 0 && style.call.close.empty()) {
    end_call();
  }
}

void ReplyParser::end_call() {
  std::vector<ToolCall> calls = parse_calls(*format_, call_.source);
  const std::string shown = std::move(call_.shown);
  enter(Part::text);
  if (calls.empty()) {
    if (text_.has_text && text_.held.empty()) text_.held = " ";
    write_text(shown);
  }
  for (ToolCall& call : calls) {
    call.id = next_call_id(id_state_, call);
    delta_.tool_calls.push_back(std::move(call));
  }
}

bool ReplyParser::step_to_next_message() {
  if (format_->style.syntax != CallSyntax::harmony) return false;
  if (!take("<|end|>") && !take("<|call|>") && !take("<|return|>") && !take("<|start|>")) return false;
  if (part_ == Part::call) end_call();
  // Two messages of one kind are two paragraphs.
  Trimmed& last = part_ == Part::reasoning ? reasoning_ : text_;
  if (part_ != Part::header && last.has_text) last.held = "\n\n";
  enter(Part::header);
  call_.source = "<|start|>";
  return true;
}

void ReplyParser::step_in_header() {
  if (step_to_next_message()) return;
  if (take("<|message|>")) return end_header();
  if (take("<|channel|>") || take("<|constrain|>")) {
    call_.source += ' ';
  } else if (const std::optional<char> byte = take_byte()) {
    call_.source += *byte;
    call_.shown += *byte;
  }
}

void ReplyParser::end_header() {
  constexpr std::string_view kRecipient = "to=functions.";
  const std::string header = std::move(call_.source);
  const std::vector<std::string_view> words = split(header, ' ');
  const auto recipient =
      std::find_if(words.begin(), words.end(), [&](std::string_view word) { return word.starts_with(kRecipient); });
  if (recipient == words.end() || !format_->may_call())
    return enter(std::find(words.begin(), words.end(), "analysis") != words.end() ? Part::reasoning : Part::text);
  enter(Part::call);
  call_.shown = call_.source = std::string(recipient->substr(kRecipient.size())) + ' ';
}

}  // namespace frit::llm
