#pragma once

#include <memory>

#include "llm/text/reply_format.hpp"

namespace frit::llm {

/// Splits a reply into text, reasoning and tool calls as it streams. Joined, the deltas are the same wherever the reply
/// is cut. A call that is malformed, or names no tool, comes back as text without its markers.
///
/// It finds markers by their spelling, so the caller passes `TokenizerState::piece` of every token, control tokens too,
/// but not of the end token. A copy goes on independently.
class ReplyParser {
 public:
  /// `prompt` is what `write_chat` gave for these options.
  ReplyParser(const TokenizerState& tokenizer, const ChatOptions& chat, const ChatPrompt& prompt,
              ReplyOptions options = {});

  /// `text` is valid UTF-8, and so are the deltas. What may be part of a marker or a call is held back.
  ReplyDelta push(std::string_view text);
  /// What was held back.
  ReplyDelta finish();

  const ReplyFormat& format() const { return *format_; }

 private:
  /// `header` is what precedes each of Harmony's messages.
  enum class Part : uint8_t { text, reasoning, call, header };

  /// White space next to a marker is layout, so it is held until more text follows.
  struct Trimmed {
    void append(char byte, std::string& output);
    void pass_marker();

    std::string held;
    bool has_text = false;
    bool follows_marker = false;
  };

  ReplyDelta scan(bool is_end);
  /// Each takes a marker or a byte, unless the input may end inside a marker.
  void step_in_text();
  void step_in_reasoning();
  void step_in_call();
  void step_in_header();
  bool step_to_next_message();

  /// Whether the marker is next, in which case it is taken. Sets `must_wait_` if it is too early to tell.
  bool take(std::string_view marker);
  std::optional<char> take_byte();
  void enter(Part part);
  void end_header();
  void end_call();
  void write_text(std::string_view text);

  std::shared_ptr<const ReplyFormat> format_;
  Part part_ = Part::text;
  std::string input_;
  size_t at_ = 0;
  bool is_end_ = false;
  bool must_wait_ = false;
  ReplyDelta delta_;
  Trimmed text_, reasoning_;
  /// The rest is text, whatever it holds.
  bool is_verbatim_ = false;

  struct Call {
    /// As the model wrote it, and as the user gets it if it is no call.
    std::string source, shown;
    std::optional<Markers> string;
    bool is_escaped = false;
    int64_t depth = 0;
  } call_;
  /// Ids follow from the prompt and the calls so far, so that ranks agree on them.
  uint64_t id_state_;
};

}  // namespace frit::llm
