// Results go to standard output. Progress and remarks go to standard error.
#pragma once

#include <string>
#include <vector>

#include "frit/progress.hpp"

namespace frit::cli {

/// Writes at once. A failed write is an error.
void print(std::string_view text);
void note(std::string_view line);
/// Silences both from now on, for a rank whose results another prints.
void keep_quiet();
/// A remark that is never silenced.
void complain(std::string_view line);

/// Text from a file, made safe to show: control characters are escaped.
std::string printable(std::string_view text);

using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows);

/// While one lives, Ctrl-C sets `interrupted` instead of ending the process. A second Ctrl-C ends it.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
};

bool interrupted();
void clear_interrupt();

/// Draws a bar on a terminal, and elsewhere announces each download. It cancels on Ctrl-C.
Progress progress_bar();

}  // namespace frit::cli
