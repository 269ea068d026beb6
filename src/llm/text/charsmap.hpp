// SentencePiece's precompiled normalizer: a 32-bit size, a double-array trie of that many bytes, and the replacements,
// each of which ends in a zero.
#pragma once

#include <string>
#include <string_view>

namespace frit::llm {

void check_charsmap(std::string_view charsmap);

/// `charsmap` has been checked, and `text` is valid UTF-8.
std::string apply_charsmap(std::string_view charsmap, std::string_view text);

}  // namespace frit::llm
