// Results go to standard output. Progress and remarks go to standard error.
#pragma once

#include <string>
#include <string_view>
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
/// The same, but it keeps its line breaks and tabs.
std::string printable_lines(std::string_view text);
/// Faint, unless NO_COLOR or TERM forbids it.
std::string dimmed(std::string_view text);
/// Whether TERM says that control sequences are not understood.
bool is_dumb_terminal();

/// For the answer to a question that ends in [y/N].
bool is_yes(std::string_view answer);

using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows);

/// While one lives, Ctrl-C sets `interrupted` instead of ending the process. A second Ctrl-C does what it did
/// before.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
};

bool interrupted();
void clear_interrupt();

/// Draws a bar on a terminal, and elsewhere announces each download. It says which file was chosen, and cancels on
/// Ctrl-C.
Progress progress_bar();

}  // namespace frit::cli
