#include "llm/text/byte_spelling.hpp"

#include <array>
#include <charconv>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit::llm {
namespace {

constexpr int kUnprintableBytes = 68;

/// Printable Latin-1 spells itself; the rest follow from U+0100.
constexpr auto kByteSpellings = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = printable ? byte : spare++;
  }
  return codes;
}();

/// For each character of the spelling, its byte or -1.
constexpr auto kSpelledBytes = [] {
  std::array<int16_t, 256 + kUnprintableBytes> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kByteSpellings[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string spell(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) io::append_character(spelling, kByteSpellings[static_cast<uint8_t>(byte)]);
  return spelling;
}

std::optional<std::string> unspell(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const io::Character character = io::first_character(spelling);
    const bool known = character.length > 0 && character.code < kSpelledBytes.size();
    if (!known || kSpelledBytes[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kSpelledBytes[character.code]);
    spelling.remove_prefix(character.length);
  }
  return bytes;
}

std::optional<uint8_t> spelled_byte(std::string_view spelling) {
  if (spelling.size() != std::string_view("<0x00>").size() || !spelling.starts_with("<0x") || !spelling.ends_with(">"))
    return std::nullopt;
  uint8_t byte = 0;
  const bool is_hex = std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5];
  return is_hex ? std::optional(byte) : std::nullopt;
}

std::string from_base64(std::string_view text, std::string_view what) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kDigits.find(digit);
    require(value != std::string_view::npos, "{} is not base64", what);
    bits = bits << 6 | static_cast<uint32_t>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

}  // namespace frit::llm
