// The ways in which vocabularies spell bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace frit::llm {

/// A byte-level vocabulary spells each byte as a printable character.
std::string spell(std::string_view bytes);
/// None if `spelling` has any other character.
std::optional<std::string> unspell(std::string_view spelling);

/// The byte of a spelling such as "<0x0A>".
std::optional<uint8_t> spelled_byte(std::string_view spelling);

/// `what` names the text in the error.
std::string from_base64(std::string_view text, std::string_view what);

}  // namespace frit::llm
