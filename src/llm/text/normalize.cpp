#include "llm/text/normalize.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "io/utf8.hpp"

namespace frit::llm {
namespace {

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// utf8proc has this as one call, but it orders a long run of accents in quadratic time.
std::string to_nfc(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; })) return std::string(text);
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const io::Character character = io::first_character(text);
    std::array<int32_t, 8> parts{};
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(character.code), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp<ptrdiff_t>(count, 0, parts.size()));
    text.remove_prefix(character.length);
  }
  for (auto run = codes.begin(); (run = std::find_if(run, codes.end(), combining_class)) != codes.end();) {
    const auto end = std::find_if_not(run, codes.end(), combining_class);
    std::stable_sort(run, end, [](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
    run = end;
  }
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  std::string composed;
  for (const int32_t code : codes) io::append_character(composed, code);
  return composed;
}

}  // namespace

void Normalizer::append(std::string_view part, std::string& normalized) const {
  if (prepends_mark && normalized.empty() && !part.empty()) normalized = kSpaceMark;
  const std::string composed = nfc ? to_nfc(part) : std::string(part);
  normalized += marks_spaces ? replace_all(composed, " ", kSpaceMark) : composed;
}

std::string Normalizer::operator()(std::string_view text) const {
  std::string normalized;
  append(text, normalized);
  return normalized;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string_view strip_start(std::string_view text) {
  while (is_white_space(io::first_character(text).code)) text.remove_prefix(io::first_character(text).length);
  return text;
}

std::string_view strip_end(std::string_view text) {
  while (is_white_space(io::last_character(text).code)) text.remove_suffix(io::last_character(text).length);
  return text;
}

}  // namespace frit::llm
