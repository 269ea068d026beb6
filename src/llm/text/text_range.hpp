#pragma once

#include <string_view>

namespace frit::llm {

/// The bytes [begin, end) of a text.
struct TextRange {
  size_t begin;
  size_t end;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

}  // namespace frit::llm
