#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "llm/text/pattern.hpp"

namespace frit::llm {

/// The pattern of the ByteLevel pre-tokenizer.
inline constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// One character that the Punctuation pre-tokenizer cuts at.
inline constexpr std::string_view kPunctuation = R"([\p{P}!-/:-@\[-`{-~])";

/// Which pieces of text get a space in front, unless they start with one.
enum class PrependScheme : uint8_t { never, first, always };

PrependScheme prepend_scheme_called(std::string_view name);
std::string_view name_of(PrependScheme scheme);

/// What becomes of the matches of a split.
enum class SplitBehavior : uint8_t { isolated, removed, merged_with_previous, merged_with_next, contiguous };

SplitBehavior split_behavior_called(std::string_view name);

/// It acts on each piece that the step before it made.
struct PreTokenizerStep {
  enum class Kind : uint8_t {
    split,
    /// A space goes in front.
    prefix,
    /// Spaces become the space mark, and one goes in front.
    metaspace,
    /// Later steps see bytes as a byte-level vocabulary spells them.
    spell_bytes,
  };

  static PreTokenizerStep split(Pattern pattern, SplitBehavior behavior = SplitBehavior::isolated,
                                bool invert = false) {
    return {.kind = Kind::split, .pattern = std::move(pattern), .behavior = behavior, .invert = invert};
  }
  bool operator==(const PreTokenizerStep&) const = default;

  Kind kind;
  PrependScheme prepend = PrependScheme::never;
  Pattern pattern{};
  SplitBehavior behavior = SplitBehavior::isolated;
  /// The text between the matches is treated as the matches would be.
  bool invert = false;
};

/// How normalized text is cut into words.
using PreTokenizer = std::vector<PreTokenizerStep>;

/// The steps of tokenizer.json's BertPreTokenizer.
PreTokenizer bert_pre_tokenizer();
/// That of the step that puts a space in front, if there is one.
PrependScheme prepend_scheme_of(const PreTokenizer& steps);

using TakeWord = std::function<void(std::string_view)>;

/// `text` is valid UTF-8, and `is_first` if it starts where the caller's text does. No word is empty.
void cut_into_words(const PreTokenizer& steps, std::string_view text, bool is_first, Matcher& matcher,
                    const TakeWord& take);

}  // namespace frit::llm
