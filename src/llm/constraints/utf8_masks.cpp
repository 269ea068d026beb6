#include "llm/constraints/utf8_masks.hpp"

#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {
namespace {

/// The well-formed sequences of the Unicode standard. States 1 to 3 lack that many bytes, and states 4 to 7 follow
/// the lead bytes E0, ED, F0 and F4, whose second byte has a narrower range.
Utf8Masks::State after_byte(Utf8Masks::State state, uint8_t byte) {
  struct Continuation {
    uint8_t low, high, next;
  };
  static constexpr std::array<Continuation, 7> kContinuations{{{0x80, 0xBF, 0},
                                                               {0x80, 0xBF, 1},
                                                               {0x80, 0xBF, 2},
                                                               {0xA0, 0xBF, 1},
                                                               {0x80, 0x9F, 1},
                                                               {0x90, 0xBF, 2},
                                                               {0x80, 0x8F, 2}}};
  if (state != Utf8Masks::kBetweenCharacters) {
    const Continuation& expected = kContinuations[state - 1];
    return byte >= expected.low && byte <= expected.high ? expected.next : Utf8Masks::kInvalid;
  }
  if (byte < 0x80) return Utf8Masks::kBetweenCharacters;
  if (byte < 0xC2 || byte > 0xF4) return Utf8Masks::kInvalid;
  switch (byte) {
    case 0xE0: return 4;
    case 0xED: return 5;
    case 0xF0: return 6;
    case 0xF4: return 7;
    default: return byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
  }
}

}  // namespace

Utf8Masks::Utf8Masks(const TokenizerState& tokenizer) : after_(tokenizer.pieces.size()) {
  for (State first = 0; first < kInvalid; ++first) {
    masks_[first].resize((after_.size() + 31) / 32);
    for (size_t id = 0; id < after_.size(); ++id) {
      const std::string& piece = tokenizer.pieces[id];
      State state = piece.empty() ? kInvalid : first;
      for (size_t at = 0; at < piece.size() && state != kInvalid; ++at) state = after_byte(state, piece[at]);
      after_[id][first] = state;
      if (state != kInvalid) masks_[first][id / 32] |= 1U << (id % 32);
    }
  }
}

Utf8Masks::State Utf8Masks::after(State state, Token token) const {
  return token >= 0 && token < std::ssize(after_) ? after_[token][state] : kInvalid;
}

}  // namespace frit::llm
