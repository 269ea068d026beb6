#pragma once

#include <memory>
#include <optional>
#include <string>

namespace frit::cli {

/// Reads what a person types at the terminal. Only one may live at a time.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  /// False without libedit, or if standard error is not the terminal. Lines are then read as the terminal gives them.
  bool can_edit() const;
  /// What was entered, which has several lines after a paste. None after Ctrl-D.
  std::optional<std::string> read(const std::string& prompt);

 private:
  class Libedit;
  std::unique_ptr<Libedit> libedit_;
};

}  // namespace frit::cli
