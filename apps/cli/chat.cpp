#include "chat.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "frit/error.hpp"
#include "frit/files.hpp"
#include "json_output.hpp"
#include "line_editor.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

constexpr const char* kBlanks = " \t\r\n";

struct SlashCommand {
  std::string name;
  std::string argument;
};

/// A line such as "/usr/bin is full" or "// a comment" is a message.
std::optional<SlashCommand> parse_command(const std::string& line) {
  const std::string name = line.substr(0, line.find_first_of(kBlanks));
  if (name.size() < 2 || name[0] != '/' || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) != name.npos) {
    return std::nullopt;
  }
  std::string argument = line.substr(name.size());
  argument.erase(argument.find_last_not_of(kBlanks) + 1);
  return SlashCommand{name, argument.erase(0, argument.find_first_not_of(kBlanks))};
}

void show_help(const LineEditor& editor) {
  note("/system [TEXT]  set the system message, or show it");
  note("/clear          forget the turns so far");
  note("/save FILE      write the conversation as JSON");
  note("/bye            leave, as Ctrl-D does");
  note("Ctrl-C stops an answer. To send a message that looks like a command, start it with a space.");
  if (editor.can_edit()) note("Up recalls a message, Alt-Enter breaks a line, and Ctrl-C clears it.");
}

/// No shell has seen it, but people type it as if one would.
std::filesystem::path typed_path(std::string text) {
  if (text.size() > 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    text = text.substr(1, text.size() - 2);
  }
  const char* home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? home + text.substr(1) : text;
}

void save_conversation(const Conversation& conversation, const std::string& file, LineEditor& editor) {
  if (file.empty()) throw Error(ErrorKind::value, "/save needs the name of a file");
  Json messages = Json::array();
  for (const Message& message : conversation.transcript()) {
    messages.push_back({{"role", message.role}, {"content", message.content}});
    if (!message.reasoning.empty()) messages.back()["reasoning_content"] = message.reasoning;
  }
  const std::filesystem::path path = typed_path(file);
  std::error_code ignored;
  const bool replaces = std::filesystem::is_regular_file(path, ignored);
  if (replaces && !is_yes(editor.read(printable(path.string()) + " exists. Replace it? [y/N] ").value_or(""))) {
    return note("nothing was saved");
  }
  write_text(path, messages.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", replaces);
  note(fmt::format("saved {} messages to {}", messages.size(), path.string()));
}

/// False if the chat is to end.
bool obey(const SlashCommand& command, Conversation& conversation, LineEditor& editor) {
  const auto& [name, argument] = command;
  if (name == "/save") {
    save_conversation(conversation, argument, editor);
  } else if (name == "/system" && argument.empty()) {
    note(conversation.system().value_or("there is no system message but the template's own"));
  } else if (name == "/system") {
    conversation.set_system(argument);
    note("the system message is set");
  } else if (name == "/help" || name == "/?") {
    show_help(editor);
  } else if (name != "/clear" && name != "/bye") {
    note(fmt::format("{} is not a command: see /help, or start with a space to send it as a message", name));
  } else if (!argument.empty()) {
    note(fmt::format("{} takes nothing after it", name));
  } else if (name == "/clear") {
    conversation.clear();
    note("the conversation is cleared");
  } else {
    return false;
  }
  return true;
}

}  // namespace

void chat_at_terminal(Conversation& conversation) {
  LineEditor editor;
  note("Type a message, or /help. Ctrl-C stops an answer, and Ctrl-D leaves.");
  while (const std::optional<std::string> line = editor.read("> ")) {
    try {
      if (const std::optional<SlashCommand> command = parse_command(*line)) {
        if (!obey(*command, conversation, editor)) return;
      } else if (!line->empty()) {
        conversation.answer(*line);
      }
    } catch (const Error& error) {
      note(error.what());
    }
    clear_interrupt();
  }
  note("");
}

}  // namespace frit::cli
