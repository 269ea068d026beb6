#pragma once

#include <string>

namespace frit::llm {

/// SentencePiece's stand-in for a space.
inline constexpr std::string_view kSpaceMark = "▁";

/// Unicode's canonical composition, of valid UTF-8.
std::string to_nfc(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Valid UTF-8 without its white space at the start, or at the end.
std::string_view strip_start(std::string_view text);
std::string_view strip_end(std::string_view text);

}  // namespace frit::llm
