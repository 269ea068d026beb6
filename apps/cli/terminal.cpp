#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace frit::cli {
namespace {

using Clock = std::chrono::steady_clock;

volatile std::sig_atomic_t interrupt_seen = 0;
struct sigaction former_interrupt_action;
bool bar_showing = false;
bool is_quiet = false;

void erase_bar() {
  if (bar_showing) std::fputs("\r\033[K", stderr);
  bar_showing = false;
}

void draw_bar(std::string_view task, int64_t done, int64_t total) {
  constexpr int kWidth = 24;
  std::string line = printable(task);
  if (total > 0) {
    const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
    line +=
        fmt::format(" [{:<{}}] {:3.0f}%", std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share);
  }
  if (task.starts_with("downloading")) line += fmt::format(" {} MB", done / 1'000'000);
  std::fputs(fmt::format("\r{}\033[K", line).c_str(), stderr);
  bar_showing = true;
}

/// `kept` are the control characters that may stay.
std::string escape_controls(std::string_view text, std::string_view kept) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {
      // Terminals also obey U+0080 to U+009F.
      shown += fmt::format("\\u{:04x}", next);
      ++i;
    } else if ((byte < ' ' || byte == 0x7F) && kept.find(text[i]) == std::string_view::npos) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

void print(std::string_view text) {
  if (text.empty() || is_quiet) return;
  erase_bar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void note(std::string_view line) {
  if (!is_quiet) complain(line);
}

void keep_quiet() { is_quiet = true; }

void complain(std::string_view line) {
  erase_bar();
  std::fputs((printable(line) + "\n").c_str(), stderr);
}

std::string printable(std::string_view text) { return escape_controls(text, ""); }

std::string printable_lines(std::string_view text) {
  std::string shown = escape_controls(text, "\t\r\n");
  std::erase(shown, '\r');
  return shown;
}

std::string dimmed(std::string_view text) {
  return variable("NO_COLOR").empty() && !is_dumb_terminal() ? fmt::format("\033[2m{}\033[0m", text)
                                                             : std::string(text);
}

bool is_dumb_terminal() { return variable("TERM") == "dumb"; }

bool is_yes(std::string_view answer) {
  if (answer.ends_with('\r')) answer.remove_suffix(1);
  return answer == "y" || answer == "Y" || answer == "yes" || answer == "Yes" || answer == "YES";
}

void print_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += fmt::format("{:<{}}", printable(row[i]), i + 1 < row.size() ? widths[i] : 0);
    }
    text += '\n';
  }
  print(text);
}

InterruptScope::InterruptScope() {
  struct sigaction action {};
  action.sa_handler = [](int) {
    interrupt_seen = 1;
    sigaction(SIGINT, &former_interrupt_action, nullptr);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &former_interrupt_action);
}

InterruptScope::~InterruptScope() { sigaction(SIGINT, &former_interrupt_action, nullptr); }

bool interrupted() { return interrupt_seen != 0; }

void clear_interrupt() { interrupt_seen = 0; }

Progress progress_bar() {
  constexpr auto kInterval = std::chrono::milliseconds(100);
  return [on_terminal = isatty(STDERR_FILENO) != 0, due = Clock::now() + kInterval, announced = std::string(),
          kInterval](std::string_view task, int64_t done, int64_t total) mutable {
    if (task.starts_with("choosing")) {
      note(task);
    } else if (on_terminal && Clock::now() >= due) {
      draw_bar(task, done, total);
      due = Clock::now() + kInterval;
    }
    if (!on_terminal && task != announced && (task.starts_with("downloading") || task.starts_with("waiting"))) {
      announced = task;
      note(total > 0 ? fmt::format("{} ({:.1f} MB)", task, static_cast<double>(total) / 1e6) : announced);
    }
    return !interrupted();
  };
}

}  // namespace frit::cli
