#pragma once

#include <string>
#include <vector>

namespace frit::llm {

/// Turns the bytes of generated tokens into text that is safe to show. It holds back an unfinished character, and
/// anything that may be the start of a stop string.
class TextStream {
 public:
  explicit TextStream(std::vector<std::string> stops);

  /// The text that can be shown now. At the `end`, that is all of it.
  std::string push(std::string_view bytes, bool end);
  bool stopped() const { return !stop_.empty(); }
  /// The one that was found.
  const std::string& stop() const { return stop_; }

 private:
  std::vector<std::string> stops_;
  std::string bytes_;
  std::string text_;
  std::string stop_;
};

}  // namespace frit::llm
