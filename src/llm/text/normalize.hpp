#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "llm/text/pattern.hpp"

namespace frit::llm {

/// SentencePiece's stand-in for a space.
inline constexpr std::string_view kSpaceMark = "▁";

struct NormalizerStep {
  enum class Kind : uint8_t {
    nfc,
    nfd,
    nfkc,
    nfkd,
    lowercase,
    /// `content` is SentencePiece's precompiled charsmap.
    charsmap,
    /// `content` takes the place of each match of `pattern`.
    replace,
    /// `content` goes on both sides of each match.
    surround,
    /// `content` goes in front of a text that is not empty.
    prepend,
    strip_start,
    strip_end,
  };

  static NormalizerStep mark_spaces() { return {Kind::replace, std::string(kSpaceMark), Pattern(" ")}; }
  static NormalizerStep prepend_mark() { return {Kind::prepend, std::string(kSpaceMark)}; }
  bool operator==(const NormalizerStep&) const = default;

  Kind kind;
  std::string content{};
  Pattern pattern{};
};

/// What is done to each stretch of text between added tokens, before it is cut into words.
using Normalizer = std::vector<NormalizerStep>;

struct BertOptions {
  bool clean_text = true;
  bool handle_chinese_chars = true;
  bool strip_accents = true;
  bool lowercase = true;
};

/// The steps of tokenizer.json's BertNormalizer.
Normalizer bert_normalizer(const BertOptions& options);

struct NormalizedText {
  /// Valid UTF-8.
  std::string text;
  /// Ranges of `text`, in order, which move with their contents. No character is composed across their ends.
  std::vector<TextRange> literal{};
  /// Whether the first character comes from the first of the original.
  bool keeps_start = true;
};

NormalizedText normalize(const Normalizer& normalizer, NormalizedText text, Matcher& matcher);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Valid UTF-8 without its white space at the start, or at the end.
std::string_view strip_start(std::string_view text);
std::string_view strip_end(std::string_view text);

}  // namespace frit::llm
