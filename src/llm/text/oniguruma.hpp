#pragma once

#include <string>
#include <string_view>

namespace frit::llm {

/// A callout counts as one step, and so does scanning this many bytes.
inline constexpr int kBytesPerStep = 16;

/// Rewrites a regex from Oniguruma's syntax, which tokenizer.json uses, in PCRE2's. What has no exact equivalent is
/// refused by name. The result has a callout wherever matching can backtrack, whose number is its extra cost in steps.
std::string oniguruma_to_pcre(std::string_view regex);

}  // namespace frit::llm
