#include "llm/text/pre_tokenizer.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.hpp"
#include "llm/text/byte_spelling.hpp"
#include "llm/text/normalize.hpp"

namespace frit::llm {
namespace {

constexpr std::array<std::string_view, 3> kPrependSchemes{"never", "first", "always"};

bool joins_previous(SplitBehavior behavior, bool previous_is_match, bool is_match) {
  switch (behavior) {
    case SplitBehavior::merged_with_previous: return is_match && !previous_is_match;
    case SplitBehavior::merged_with_next: return previous_is_match && !is_match;
    case SplitBehavior::contiguous: return previous_is_match == is_match;
    default: return false;
  }
}

std::vector<TextRange> split_piece(const PreTokenizerStep& step, std::string_view text, Matcher& matcher) {
  std::vector<TextRange> parts;
  bool previous_is_match = false;
  const auto add = [&](TextRange part, bool is_match) {
    if (!parts.empty() && joins_previous(step.behavior, previous_is_match, is_match)) {
      parts.back().end = part.end;
    } else if (!is_match || step.behavior != SplitBehavior::removed) {
      parts.push_back(part);
    }
    previous_is_match = is_match;
  };
  size_t done = 0;
  for (const TextRange& match : matcher.find_all(step.pattern, text)) {
    if (match.begin > done) add({done, match.begin}, step.invert);
    add(match, !step.invert);
    done = match.end;
  }
  if (done < text.size()) add({done, text.size()}, step.invert);
  return parts;
}

void cut_piece(std::span<const PreTokenizerStep> steps, std::string_view text, bool is_first, Matcher& matcher,
               const TakeWord& take) {
  using enum PreTokenizerStep::Kind;
  if (text.empty()) return;
  if (steps.empty()) return take(text);
  const PreTokenizerStep& step = steps.front();
  steps = steps.subspan(1);
  if (step.kind == split) {
    for (const TextRange& part : split_piece(step, text, matcher))
      cut_piece(steps, part.of(text), is_first && part.begin == 0, matcher, take);
  } else if (step.kind == spell_bytes) {
    cut_piece(steps, spell(text), is_first, matcher, [&](std::string_view word) { take(unspell(word).value_or("")); });
  } else {
    const std::string_view space = step.kind == metaspace ? kSpaceMark : " ";
    std::string spaced = replace_all(text, " ", space);
    const bool prepends = step.prepend == PrependScheme::always || (step.prepend == PrependScheme::first && is_first);
    if (prepends && !spaced.starts_with(space)) spaced.insert(0, space);
    cut_piece(steps, spaced, is_first, matcher, take);
  }
}

}  // namespace

PrependScheme prepend_scheme_called(std::string_view name) {
  const auto index = std::ranges::find(kPrependSchemes, name) - kPrependSchemes.begin();
  require(index < std::ssize(kPrependSchemes), "prepend_scheme is '{}', expected 'never', 'first' or 'always'", name);
  return static_cast<PrependScheme>(index);
}

std::string_view name_of(PrependScheme scheme) { return kPrependSchemes[static_cast<size_t>(scheme)]; }

SplitBehavior split_behavior_called(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                                                   "Contiguous"};
  const auto index = std::ranges::find(kNames, name) - kNames.begin();
  require(index < std::ssize(kNames), "a split's behavior '{}' is not supported", name);
  return static_cast<SplitBehavior>(index);
}

PreTokenizer bert_pre_tokenizer() {
  return {PreTokenizerStep::split(Pattern(R"(\s+)"), SplitBehavior::removed),
          PreTokenizerStep::split(Pattern(kPunctuation))};
}

PrependScheme prepend_scheme_of(const PreTokenizer& steps) {
  for (const PreTokenizerStep& step : steps) {
    if (step.prepend != PrependScheme::never) return step.prepend;
  }
  return PrependScheme::never;
}

void cut_into_words(const PreTokenizer& steps, std::string_view text, bool is_first, Matcher& matcher,
                    const TakeWord& take) {
  cut_piece(steps, text, is_first, matcher, take);
}

}  // namespace frit::llm
