#pragma once

namespace frit::cli {

/// While it lives, the terminal brackets pastes. The terminal's modes, whoever changes them meanwhile, are put back at
/// its end, and also if a signal ends or suspends the process.
class TerminalMode {
 public:
  TerminalMode();
  ~TerminalMode();
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
};

}  // namespace frit::cli
