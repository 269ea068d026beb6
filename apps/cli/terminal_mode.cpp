#include "terminal_mode.hpp"

#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "terminal.hpp"

namespace frit::cli {
namespace {

constexpr std::array kLeavingSignals{SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGTSTP};

termios original_modes;
bool can_bracket = false;
std::array<struct sigaction, kLeavingSignals.size()> original_actions;

void bracket_pastes(bool on) {
  const std::string_view sequence = on ? "\033[?2004h" : "\033[?2004l";
  if (can_bracket) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, sequence.data(), sequence.size());
  }
}

void restore_terminal() {
  bracket_pastes(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
}

void leave_on_signal(int number) {
  const int saved_errno = errno;
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  restore_terminal();
  const struct sigaction usual {};
  struct sigaction own {};
  sigaction(number, &usual, &own);
  std::raise(number);
  // The process was only suspended, and now goes on.
  sigaction(number, &own, nullptr);
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  bracket_pastes(true);
  errno = saved_errno;
}

}  // namespace

TerminalMode::TerminalMode() {
  tcgetattr(STDIN_FILENO, &original_modes);
  can_bracket = !is_dumb_terminal();
  struct sigaction action {};
  action.sa_handler = leave_on_signal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  for (size_t i = 0; i < kLeavingSignals.size(); ++i) {
    sigaction(kLeavingSignals[i], nullptr, &original_actions[i]);
    if (original_actions[i].sa_handler != SIG_IGN) sigaction(kLeavingSignals[i], &action, nullptr);
  }
  bracket_pastes(true);
}

TerminalMode::~TerminalMode() {
  restore_terminal();
  for (size_t i = 0; i < kLeavingSignals.size(); ++i) sigaction(kLeavingSignals[i], &original_actions[i], nullptr);
}

}  // namespace frit::cli
