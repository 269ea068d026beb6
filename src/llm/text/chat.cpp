// The chat formats. Models of one family differ in details, such as a default system message or the spaces around a
// marker, and those are read from the text of the model's template.
#include "llm/text/chat.hpp"

#include <ctime>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/utf8.hpp"
#include "llm/text/normalize.hpp"

namespace frit {
namespace llm {
namespace {

using Messages = std::span<const Message>;

/// What Llama 3.1 is told the date is.
constexpr const char* kLlama3Date = "26 Jul 2024";

std::string_view stripped(std::string_view text) { return strip_start(strip_end(text)); }

/// A conversation's text, and which parts of it came from messages.
class Writer {
 public:
  Writer(const TokenizerState& tokenizer, std::string_view source) : tokenizer_(tokenizer), source_(source) {}

  Writer& markup(std::string_view text) {
    text_ += text;
    return *this;
  }
  Writer& content(std::string_view text) {
    if (!text.empty()) literal_.push_back({text_.size(), text_.size() + text.size()});
    return markup(text);
  }
  Writer& begin_of_text() { return token(tokenizer_.vocabulary.begin); }
  Writer& end_of_text() {
    const std::vector<Token>& ends = tokenizer_.vocabulary.ends;
    return token(ends.empty() ? std::nullopt : std::optional(ends[0]));
  }

  /// The model's template, with its line breaks as they will be printed.
  const std::string& source() const { return source_; }
  /// In `part`, ' stands for either quotation mark.
  bool template_has(std::string_view part) const { return contains(plain_source_, part); }

  std::vector<Token> ids() const {
    std::vector<Token> result;
    tokenizer_.encode(text_, literal_, result);
    return result;
  }

 private:
  Writer& token(std::optional<Token> id) {
    if (!id) return *this;
    const std::string& spelling = tokenizer_.vocabulary.tokens[*id].spelling;
    io::require_utf8(spelling);
    return markup(spelling);
  }

  const TokenizerState& tokenizer_;
  std::string source_;
  std::string plain_source_ = replace_all(source_, "\"", "'");
  std::string text_;
  std::vector<TextRange> literal_;
};

/// Takes the system message off the front.
std::optional<std::string> take_system(Messages& messages) {
  if (messages[0].role != "system") return std::nullopt;
  return std::exchange(messages, messages.subspan(1))[0].content;
}

void require_alternation(Messages messages) {
  require(!messages.empty(), "this chat format needs a user's message");
  for (size_t i = 0; i < messages.size(); ++i) {
    require(messages[i].role == (i % 2 == 0 ? "user" : "assistant"),
            "this chat format needs 'user' and 'assistant' in turn, but has '{}' at turn {}", messages[i].role, i);
  }
}

/// A whole system turn that is written out in a ChatML template, with no Jinja inside it.
std::string written_system_message(std::string_view text) {
  constexpr std::string_view kOpening = "<|im_start|>system\n";
  constexpr size_t kLongest = 4096;
  for (size_t at = text.find(kOpening); at != std::string_view::npos; at = text.find(kOpening, at + 1)) {
    const std::string_view rest = text.substr(at + kOpening.size(), kLongest);
    const std::string_view message = rest.substr(0, rest.find("<|im_end|>"));
    if (message.size() == rest.size() || message.find_first_of("{}+~") != std::string_view::npos) continue;
    io::require_utf8(message);
    return replace_all(message, "\\'", "'");
  }
  return "";
}

void write_chatml(Writer& out, Messages messages) {
  const auto turn = [&](std::string_view role, std::string_view content) {
    out.markup("<|im_start|>").markup(role).markup("\n").content(content).markup("<|im_end|>\n");
  };
  if (out.template_has("bos_token")) out.begin_of_text();
  const std::string usual = written_system_message(out.source());
  if (messages[0].role != "system" && !usual.empty()) turn("system", usual);
  for (const Message& message : messages) {
    // A reasoning model is not shown its earlier thoughts.
    constexpr std::string_view kThoughtEnd = "</think>";
    std::string_view content = message.content;
    if (message.role == "assistant" && out.template_has(kThoughtEnd) && contains(content, kThoughtEnd)) {
      content.remove_prefix(content.rfind(kThoughtEnd) + kThoughtEnd.size());
      while (content.starts_with('\n')) content.remove_prefix(1);
    }
    turn(message.role, content);
  }
  out.markup("<|im_start|>assistant\n")
      .markup(out.template_has("<|im_start|>assistant\n<think>\n'") ? "<think>\n" : "");
}

/// As in "26 Jul 2024", whatever the locale.
std::string today() {
  const std::time_t now = std::time(nullptr);
  std::tm date{};
  localtime_r(&now, &date);
  const std::string_view month = std::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").substr(3L * date.tm_mon, 3);
  return fmt::format("{:02} {} {}", date.tm_mday, month, 1900 + date.tm_year);
}

void write_llama3(Writer& out, Messages messages) {
  const auto header = [&](std::string_view role) -> Writer& {
    return out.markup("<|start_header_id|>").markup(role).markup("<|end_header_id|>\n\n");
  };
  out.begin_of_text();
  if (out.template_has("Cutting Knowledge Date: December 2023")) {
    header("system").markup("Cutting Knowledge Date: December 2023\nToday Date: ");
    out.markup(out.template_has("strftime_now") ? today() : kLlama3Date).markup("\n\n");
    out.content(stripped(take_system(messages).value_or(""))).markup("<|eot_id|>");
  }
  for (const Message& message : messages) header(message.role).content(stripped(message.content)).markup("<|eot_id|>");
  header("assistant");
}

void write_llama2(Writer& out, Messages messages) {
  const std::optional<std::string> system = take_system(messages);
  require_alternation(messages);
  for (const Message& message : messages) {
    if (message.role == "assistant") {
      out.markup(" ").content(stripped(message.content)).markup(" ").end_of_text();
      continue;
    }
    const bool with_system = system && &message == messages.data();
    const std::string text = with_system ? "<<SYS>>\n" + *system + "\n<</SYS>>\n\n" + message.content : message.content;
    out.begin_of_text().markup("[INST] ").content(stripped(text)).markup(" [/INST]");
  }
}

void write_mistral(Writer& out, Messages messages) {
  const std::optional<std::string> system = take_system(messages);
  require_alternation(messages);
  const char* opening = out.template_has("' [INST] '") ? " [INST] "
                        : out.template_has("'[INST]'") ? "[INST]"
                                                       : "[INST] ";
  const char* closing = out.template_has("'[/INST]'") ? "[/INST]" : " [/INST]";
  const Message* with_system = out.template_has("loop.last and system_message") ? &messages.back() : &messages.front();
  out.begin_of_text();
  for (const Message& message : messages) {
    if (message.role == "user") {
      out.markup(opening);
      if (system && &message == with_system) out.content(*system).markup("\n\n");
      out.content(message.content).markup(closing);
    } else {
      out.markup(out.template_has("' ' + message['content']") ? " " : "");
      out.content(out.template_has("message['content']|trim") ? stripped(message.content) : message.content);
      out.end_of_text().markup(out.template_has("eos_token + ' '") ? " " : "");
    }
  }
}

void write_zephyr(Writer& out, Messages messages) {
  for (const auto& [role, content] : messages)
    out.markup("<|" + role + "|>\n").content(content).end_of_text().markup("\n");
  out.markup("<|assistant|>\n");
}

/// Whether the template puts words in a variable, as some do with a default system message that we would then miss.
bool sets_a_phrase(std::string_view text) {
  constexpr size_t kLook = 256;
  for (size_t at = text.find("set "); at != std::string_view::npos; at = text.find("set ", at + 1)) {
    const std::string_view statement = text.substr(at, kLook);
    const std::string_view value = trimmed(statement.substr(statement.find('=') + 1));
    if (!value.starts_with('"') && !value.starts_with('\'')) continue;
    const std::string_view literal = trimmed(value.substr(1, value.find(value[0], 1) - 1));
    if (contains(literal, " ") && literal != kLlama3Date) return true;
  }
  return false;
}

struct Format {
  std::string_view name;
  void (*write)(Writer&, Messages);
  /// A template of this format has all of these.
  std::vector<std::string_view> signs;
  /// It may have these too, but no other marker that starts with "<|".
  std::vector<std::string_view> extras{};
  std::string_view end_of_turn{};

  bool fits(std::string_view text) const {
    for (size_t at = text.find("<|"); at != std::string_view::npos; at = text.find("<|", at + 1)) {
      const auto here = [&](std::string_view marker) { return text.substr(at).starts_with(marker); };
      if (std::none_of(signs.begin(), signs.end(), here) && std::none_of(extras.begin(), extras.end(), here))
        return false;
    }
    const bool dated_otherwise = contains(text, "Knowledge") && !contains(text, "Today Date");
    return !dated_otherwise && !contains(text, "[SYSTEM_PROMPT]") && !sets_a_phrase(text) &&
           std::all_of(signs.begin(), signs.end(), [&](std::string_view sign) { return contains(text, sign); });
  }
};

const Format& find_format(std::string_view text, std::string_view name) {
  static const std::array formats{
      Format{"chatml", write_chatml, {"<|im_start|>", "<|im_end|>"}, {}, "<|im_end|>"},
      Format{"llama2", write_llama2, {"[INST]", "<<SYS>>"}},
      Format{"llama3",
             write_llama3,
             {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
             {"<|eom_id|>", "<|python_tag|>", "<|begin_of_text|>"},
             "<|eot_id|>"},
      Format{"mistral", write_mistral, {"[INST]", "[/INST]"}},
      Format{"zephyr", write_zephyr, {"<|user|>", "<|assistant|>", "eos_token"}, {"<|system|>"}},
  };
  std::string known;
  for (const Format& format : formats) {
    if (name.empty() ? format.fits(text) : format.name == lower_case(name)) return format;
    known += fmt::format(" {}", format.name);
  }
  require(name.empty(), "unknown chat format '{}', expected one of{}", name, known);
  require(!text.empty(), "the model has no chat template: give it plain text, or name a chat format of{}", known);
  constexpr size_t kShown = 120;
  std::string shown = replace_all(text.substr(0, kShown), "\n", " ");
  fail(ErrorKind::value, "the chat template is not recognised, so name a chat format of{}: it begins \"{}\"", known,
       io::take_characters(shown, false));
}

}  // namespace

ChatPrompt write_chat(const TokenizerState& tokenizer, Messages messages, std::string_view name) {
  const std::vector<std::string>& others = tokenizer.vocabulary.template_names;
  if (name.empty() && !others.empty()) {
    fail(ErrorKind::value, "the model has a chat template named '{}', but none named 'default', so name a chat format",
         others[0]);
  }
  const std::string source = replace_all(tokenizer.vocabulary.chat_template, "\\n", "\n");
  const Format& format = find_format(source, name);
  require(!messages.empty(), "the conversation has no messages");
  for (const auto& [role, content] : messages) {
    require(role == "system" || role == "user" || role == "assistant",
            "a message has the role '{}', expected 'system', 'user' or 'assistant'", role);
    io::require_utf8(content);
  }
  Writer writer(tokenizer, format.fits(source) ? source : "");
  format.write(writer, messages);
  return {writer.ids(), tokenizer.find_added(format.end_of_turn)};
}

}  // namespace llm

bool Tokenizer::has_chat_format() const {
  return !state_->vocabulary.chat_template.empty() || !state_->vocabulary.template_names.empty();
}

std::vector<Token> Tokenizer::encode_chat(std::span<const Message> messages, std::string_view format) const {
  return llm::write_chat(*state_, messages, format).ids;
}

}  // namespace frit
