#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frit/session.hpp"
#include "reasoning.hpp"

namespace frit::cli {

/// The turns of a chat. When the context is full, the model is no longer shown the oldest, but they are kept.
class Conversation {
 public:
  struct Options {
    SessionOptions session;
    GenerateOptions generation;
    /// Otherwise the prompts and the answers form one text.
    bool formatted = true;
    std::optional<std::string> system;
    /// Whether the answers are shown on a terminal.
    bool on_terminal = false;
  };

  Conversation(const Model& model, Options options);

  /// Prints the answer. If this fails before there is any, the conversation is as it was.
  void answer(const std::string& prompt);
  void clear();
  const std::optional<std::string>& system() const { return options_.system; }
  void set_system(const std::string& text);
  /// The whole conversation, with each answer's reasoning apart from its content.
  std::vector<Message> transcript() const;

 private:
  struct Turn {
    std::string prompt;
    /// As the model wrote it.
    std::string answer{};
    bool starts_in_reasoning = false;
  };

  std::vector<Message> messages_from(size_t first) const;
  std::string text_from(size_t first) const;
  int64_t tokens_from(size_t first) const;
  bool has_room() const;
  bool drop_oldest_turns();
  GenerationReport generate(const Session::OnText& on_text, const GenerateOptions& options);
  GenerationReport generate_to_the_end(const Session::OnText& on_text);
  GenerationReport print_answer();

  Tokenizer tokenizer_;
  Options options_;
  Session session_;
  /// While an answer is written, the last turn is that one.
  std::vector<Turn> turns_;
  size_t first_shown_ = 0;
  /// Without a format, the session itself accumulates the text. This says that it no longer matches the turns shown.
  bool is_session_stale_ = false;
};

}  // namespace frit::cli
