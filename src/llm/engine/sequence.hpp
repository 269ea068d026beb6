#pragma once

#include <string>
#include <vector>

#include "core/integers.hpp"
#include "frit/tokenizer.hpp"

namespace frit::llm {

/// A page's number, or that of a slot for a recurrent state.
using Page = int32_t;
inline constexpr Page kNoPage = -1;

/// In tokens. It is the least that Hopper's attention takes.
inline constexpr int64_t kPageSize = 128;

inline int64_t pages_for(int64_t tokens) { return ceil_div(tokens, kPageSize); }

/// Some tokens, and the pages that hold the state of the first `cached` of them.
struct Sequence {
  int64_t size() const { return std::ssize(tokens); }
  int64_t unread() const { return size() - cached; }

  std::vector<Token> tokens{};
  /// It shares prefixes only with sequences that have the same.
  std::string scope{};
  std::vector<Page> pages{};
  int64_t cached = 0;
  /// How many of the cached tokens the prefix index knows of.
  int64_t published = 0;

  /// Lengths that it, or another with the same beginning, is likely to go on from. Layers that forget keep a snapshot.
  std::vector<int64_t> marks{};
  /// Beside `pages`, for layers with a window. It has none for the tokens that have left that.
  std::vector<Page> window_pages{};
  /// The recurrent state after the cached tokens.
  Page state = kNoPage;
  /// Slots for the next pass, and the length after which it stores the state in each of the first ones.
  std::vector<Page> next_states{};
  std::vector<int64_t> next_lengths{};
};

}  // namespace frit::llm
