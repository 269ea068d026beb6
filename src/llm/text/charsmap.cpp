#include "llm/text/charsmap.hpp"

#include <utf8proc.h>

#include <cstring>
#include <optional>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/utf8.hpp"

namespace frit::llm {
namespace {

constexpr const char* kDamagedCharsmap = "the precompiled charsmap is damaged";

class CharsmapView {
 public:
  explicit CharsmapView(std::string_view bytes) {
    const uint32_t size = word_at(bytes, 0);
    bytes.remove_prefix(sizeof size);
    require(size > 0 && size <= bytes.size() && size % sizeof size == 0, kDamagedCharsmap);
    units_ = bytes.substr(0, size);
    replacements = bytes.substr(size);
  }

  /// The replacement of the shortest rule that `text` starts with.
  std::optional<std::string_view> find(std::string_view text) const {
    size_t node = children(word_at(units_, 0));
    for (const char byte : text) {
      node ^= static_cast<uint8_t>(byte);
      if (byte == 0 || node >= units_.size() / sizeof(uint32_t)) break;
      const uint32_t unit = word_at(units_, node);
      if ((unit & (kIsValue | 0xFF)) != static_cast<uint8_t>(byte)) break;
      node ^= children(unit);
      if ((unit & kHasValue) != 0) return replacement_at(word_at(units_, node) & ~kIsValue);
    }
    return std::nullopt;
  }

  std::string_view replacements;

 private:
  // A unit's low byte is its label, and its top 22 bits are the offset of its children.
  static constexpr uint32_t kHasValue = 1 << 8;
  static constexpr uint32_t kIsFar = 1 << 9;
  static constexpr uint32_t kIsValue = 1U << 31;

  static size_t children(uint32_t unit) { return size_t{unit >> 10} << ((unit & kIsFar) != 0 ? 8 : 0); }

  static uint32_t word_at(std::string_view bytes, size_t index) {
    uint32_t word = 0;
    require(index < bytes.size() / sizeof word, kDamagedCharsmap);
    std::memcpy(&word, bytes.data() + index * sizeof word, sizeof word);
    return word;
  }

  std::string_view replacement_at(size_t offset) const {
    require(offset < replacements.size() && io::first_character(replacements.substr(offset)).length > 0,
            kDamagedCharsmap);
    return replacements.substr(offset, replacements.find('\0', offset) - offset);
  }

  std::string_view units_;
};

size_t first_grapheme_length(std::string_view text) {
  io::Character last = io::first_character(text);
  size_t length = last.length;
  for (int32_t state = 0; length < text.size(); length += last.length) {
    const io::Character next = io::first_character(text.substr(length));
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(last.code), static_cast<int32_t>(next.code), &state))
      break;
    last = next;
  }
  return length;
}

}  // namespace

void check_charsmap(std::string_view charsmap) {
  constexpr size_t kLongestRule = 256;
  const CharsmapView view(charsmap);
  with_subject(kDamagedCharsmap, [&] { io::require_utf8(view.replacements); });
  for (const std::string_view replacement : split(view.replacements, '\0'))
    require(replacement.size() <= kLongestRule, kDamagedCharsmap);
}

// As in the `tokenizers` package, one rule replaces the whole of a short grapheme, and a long one goes by characters.
std::string apply_charsmap(std::string_view charsmap, std::string_view text) {
  constexpr size_t kLongestWhole = 5;
  const CharsmapView view(charsmap);
  std::string result;
  while (!text.empty()) {
    std::string_view grapheme = text.substr(0, first_grapheme_length(text));
    text.remove_prefix(grapheme.size());
    if (grapheme.size() <= kLongestWhole) {
      if (const std::optional<std::string_view> whole = view.find(grapheme)) {
        result += *whole;
        continue;
      }
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, io::first_character(grapheme).length);
      result += view.find(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace frit::llm
