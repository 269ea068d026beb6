#pragma once

#include <string>

namespace frit::llm {

/// SentencePiece's stand-in for a space.
inline constexpr std::string_view kSpaceMark = "▁";

/// What is done to each stretch of text between added tokens, before it is cut into words.
struct Normalizer {
  /// Unicode's canonical composition.
  bool nfc = false;
  /// Spaces become the space mark.
  bool marks_spaces = false;
  /// A space mark is put in front, even of another.
  bool prepends_mark = false;

  /// Appends the normal form of the next `part` of a stretch, which is valid UTF-8.
  void append(std::string_view part, std::string& normalized) const;
  std::string operator()(std::string_view text) const;
};

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Valid UTF-8 without its white space at the start, or at the end.
std::string_view strip_start(std::string_view text);
std::string_view strip_end(std::string_view text);

}  // namespace frit::llm
