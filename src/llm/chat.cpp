#include "llm/chat.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/utf8.hpp"

namespace frit {
namespace llm {
namespace {

constexpr std::string_view kStart = "<|im_start|>";
constexpr std::string_view kEnd = "<|im_end|>";

/// Whether the template uses ChatML's two markers and no others.
bool is_chatml(std::string_view text) {
  for (size_t at = text.find("<|"); at != std::string_view::npos; at = text.find("<|", at + 1)) {
    if (!text.substr(at).starts_with(kStart) && !text.substr(at).starts_with(kEnd)) return false;
  }
  return contains(text, kStart) && contains(text, kEnd);
}

/// A whole system turn that is written out in the template, with no Jinja inside it.
std::string written_system_message(std::string_view text) {
  for (const char* opening : {"<|im_start|>system\n", "<|im_start|>system\\n"}) {
    for (size_t at = text.find(opening); at != std::string_view::npos; at = text.find(opening, at + 1)) {
      const std::string_view rest = text.substr(at + std::string_view(opening).size());
      const std::string_view message = rest.substr(0, rest.find(kEnd));
      const bool computed = message.find_first_of("{}+~\\") != std::string_view::npos;
      if (!computed) return std::string(message);
    }
  }
  return "";
}

}  // namespace

ChatFormat ChatFormat::of(const TokenizerState& tokenizer) {
  const std::string& text = tokenizer.chat_template;
  require(!text.empty(), "the model has no chat template: give it plain text to continue");
  const std::optional<Token> start = tokenizer.find_added(kStart);
  const std::optional<Token> end = tokenizer.find_added(kEnd);
  if (!is_chatml(text) || !start || !end) {
    constexpr size_t kShown = 120;
    std::string shown = text.substr(0, kShown);
    std::replace(shown.begin(), shown.end(), '\n', ' ');
    fail(ErrorKind::value, "the chat template is not ChatML, the only format supported: it begins \"{}\"",
         io::take_characters(shown, false));
  }
  return {*start, *end, contains(text, "bos_token") ? tokenizer.begin : std::nullopt, written_system_message(text)};
}

}  // namespace llm

bool Tokenizer::has_chat_format() const { return !state_->chat_template.empty(); }

std::vector<Token> Tokenizer::encode_chat(std::span<const Message> messages) const {
  const auto format = llm::ChatFormat::of(*state_);
  require(!messages.empty(), "the conversation has no messages");
  std::vector<Token> ids;
  if (format.begin) ids.push_back(*format.begin);
  const auto open_turn = [&](const std::string& role, const std::string& content) {
    require(role == "system" || role == "user" || role == "assistant",
            "a message has the role '{}', expected 'system', 'user' or 'assistant'", role);
    io::require_utf8(content);
    ids.push_back(format.start_of_turn);
    state_->encode(role + "\n" + content, false, ids);
  };
  const auto add_turn = [&](const Message& message) {
    open_turn(message.role, message.content);
    ids.push_back(format.end_of_turn);
    state_->encode("\n", false, ids);
  };
  if (messages[0].role != "system" && !format.default_system.empty()) add_turn({"system", format.default_system});
  for (const Message& message : messages) add_turn(message);
  open_turn("assistant", "");
  return ids;
}

}  // namespace frit
