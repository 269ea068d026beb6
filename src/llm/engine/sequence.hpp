#pragma once

#include <string>
#include <vector>

#include "core/integers.hpp"
#include "frit/tokenizer.hpp"

namespace frit::llm {

using Page = int32_t;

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
};

}  // namespace frit::llm
