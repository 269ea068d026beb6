#include "llm/text/normalize.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/text/charsmap.hpp"

namespace frit::llm {
namespace {

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// utf8proc has this as one call, but it orders a long run of accents in quadratic time.
std::string to_normal_form(std::string_view text, bool compatible, bool composed) {
  if (std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; })) return std::string(text);
  constexpr size_t kLongestDecomposition = 18;
  const auto decompose = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const io::Character character = io::first_character(text);
    std::array<int32_t, kLongestDecomposition> parts{};
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(character.code), parts.data(), parts.size(), decompose, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp<ptrdiff_t>(count, 0, parts.size()));
    text.remove_prefix(character.length);
  }
  for (auto run = codes.begin(); (run = std::find_if(run, codes.end(), combining_class)) != codes.end();) {
    const auto end = std::find_if_not(run, codes.end(), combining_class);
    std::stable_sort(run, end, [](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
    run = end;
  }
  const auto compose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (composed) codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), compose));
  std::string result;
  for (const int32_t code : codes) io::append_character(result, code);
  return result;
}

std::string to_lowercase(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const io::Character character = io::first_character(text);
    io::append_character(result, utf8proc_tolower(static_cast<int32_t>(character.code)));
    if (character.code == U'İ') result += "\u0307";  // The only capital that becomes two characters.
    text.remove_prefix(character.length);
  }
  return result;
}

/// Converts each literal range, and each stretch between two, by itself.
template <class Convert>
void convert_parts(NormalizedText& text, const Convert& convert) {
  std::string result;
  size_t done = 0;
  const auto convert_up_to = [&](size_t end) {
    result += convert(TextRange{done, end}.of(text.text));
    done = end;
    return result.size();
  };
  for (TextRange& range : text.literal) range = {convert_up_to(range.begin), convert_up_to(range.end)};
  convert_up_to(text.text.size());
  text.text = std::move(result);
}

/// A literal range that reaches into a match grows to hold all that takes its place.
void rewrite_matches(NormalizedText& text, const std::vector<TextRange>& matches, const NormalizerStep& step) {
  const bool keeps_match = step.kind == NormalizerStep::Kind::surround;
  std::string result;
  size_t done = 0;
  auto next = matches.begin();
  const auto rewrite_next = [&] {
    const std::string_view match = next->of(text.text);
    result.append(TextRange{done, next->begin}.of(text.text)).append(step.content);
    if (keeps_match) result.append(match).append(step.content);
    // The `tokenizers` package takes a replacement to come from the last character of its match.
    const size_t kept = step.content.empty() ? 0 : io::first_character(match).length;
    if (next->begin == 0 && match.size() > kept) text.keeps_start = false;
    done = next++->end;
  };
  const auto moved = [&](size_t offset) { return result.size() + std::max(offset, done) - done; };
  for (TextRange& range : text.literal) {
    while (next != matches.end() && next->end <= range.begin) rewrite_next();
    const size_t begin = moved(next != matches.end() ? std::min(range.begin, next->begin) : range.begin);
    while (next != matches.end() && next->begin < range.end) rewrite_next();
    range = {begin, moved(range.end)};
  }
  while (next != matches.end()) rewrite_next();
  text.text = result.append(text.text, done);
}

void apply_step(const NormalizerStep& step, NormalizedText& text, Matcher& matcher) {
  using enum NormalizerStep::Kind;
  const auto form = [&](bool compatible, bool composed) {
    convert_parts(text, [&](std::string_view part) { return to_normal_form(part, compatible, composed); });
  };
  const size_t size = text.text.size();
  switch (step.kind) {
    case nfc: return form(false, true);
    case nfd: return form(false, false);
    case nfkc: return form(true, true);
    case nfkd: return form(true, false);
    case lowercase: return convert_parts(text, to_lowercase);
    case charsmap:
      return convert_parts(text, [&](std::string_view part) { return apply_charsmap(step.content, part); });
    case replace:
    case surround: return rewrite_matches(text, matcher.find_all(step.pattern, text.text), step);
    case prepend: return rewrite_matches(text, {{0, 0}}, step);
    case strip_start: return rewrite_matches(text, {{0, size - llm::strip_start(text.text).size()}}, step);
    case strip_end: return rewrite_matches(text, {{llm::strip_end(text.text).size(), size}}, step);
  }
}

}  // namespace

Normalizer bert_normalizer(const BertOptions& options) {
  using enum NormalizerStep::Kind;
  constexpr std::string_view kControls = R"([\x00-\x08\v\f\x0e-\x1f\x7f-\u009f\p{Cf}\p{Co}\ufffd])";
  constexpr std::string_view kIdeographs = R"([\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\x{20000}-\x{2a6df})"
                                           R"(\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}])";
  Normalizer steps;
  if (options.clean_text) steps = {{replace, "", Pattern(kControls)}, {replace, " ", Pattern(R"([^\S ])")}};
  if (options.handle_chinese_chars) steps.push_back({surround, " ", Pattern(kIdeographs)});
  if (options.strip_accents) steps.insert(steps.end(), {{nfd}, {replace, "", Pattern(R"(\p{Mn})")}});
  if (options.lowercase) steps.push_back({lowercase});
  return steps;
}

NormalizedText normalize(const Normalizer& normalizer, NormalizedText text, Matcher& matcher) {
  // NFKD alone can make a text 11 times as long. Without a limit, a few replacements could fill the memory.
  constexpr size_t kMostGrowth = 32;
  constexpr size_t kSpareBytes = 1024;
  const size_t limit = kMostGrowth * text.text.size() + kSpareBytes;
  for (const NormalizerStep& step : normalizer) {
    if (text.text.empty()) break;
    apply_step(step, text, matcher);
    require(text.text.size() <= limit, "the normalizer makes the text more than {} times as long", kMostGrowth);
  }
  return text;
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
