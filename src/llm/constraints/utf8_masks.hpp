#pragma once

#include <array>
#include <span>
#include <vector>

#include "frit/tokenizer.hpp"

namespace frit::llm {

/// Which tokens keep a text valid UTF-8. XGrammar's classes also match surrogates and overlong forms, which would reach
/// the user as several U+FFFD.
class Utf8Masks {
 public:
  /// What the next bytes must be to finish a character.
  using State = uint8_t;
  static constexpr State kBetweenCharacters = 0;
  static constexpr State kInvalid = 8;

  explicit Utf8Masks(const TokenizerState& tokenizer);

  /// A bit for each token.
  std::span<const uint32_t> mask(State state) const { return masks_[state]; }
  /// `kInvalid` also for a token that has no bytes, or is out of range.
  State after(State state, Token token) const;

 private:
  std::array<std::vector<uint32_t>, kInvalid> masks_;
  std::vector<std::array<State, kInvalid>> after_;
};

}  // namespace frit::llm
