#include "llm/text/added_tokens.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace frit::llm {
namespace {

/// With this limit, matching takes linear time.
constexpr size_t kLongestAdded = 256;

}  // namespace

void AddedTokens::add(Token id, const Vocabulary::Entry& token) {
  require(token.spelling.size() <= kLongestAdded, "an added token is longer than the limit of {} bytes", kLongestAdded);
  spellings_.insert(token.spelling, static_cast<int32_t>(matches_.size()));
  matches_.push_back({id, token.spelling.size(), token.is_control(), token.strips_left, token.strips_right});
}

AddedTokens::Match AddedTokens::longest(std::string_view text) const {
  Match match;
  spellings_.for_each_prefix(text, [&](size_t, int32_t index) { match = matches_[index]; });
  return match;
}

void AddedTokens::split(std::string_view text, std::span<const TextRange> literal, std::vector<Token>& ids,
                        const std::function<void(TextRange)>& encode_between) const {
  size_t done = 0;
  size_t spaces_end = 0;  // Kept so that no run of spaces is scanned twice.
  for (size_t at = 0; at < text.size() && !matches_.empty();) {
    while (!literal.empty() && literal.front().end <= at) literal = literal.subspan(1);
    Match match = longest(text.substr(at));
    if (match.is_control && !literal.empty() && literal.front().begin < at + match.length) {
      if (literal.front().begin <= at) {
        at = std::min(at + match.length, literal.front().end);
        continue;
      }
      match = longest(text.substr(at, literal.front().begin - at));
    }
    if (match.length == 0) {
      ++at;
      continue;
    }
    // Stripped spaces are still searched for tokens, as in the `tokenizers` package, so `done` may be past `at`.
    const std::string_view before = text.substr(done, std::max(at, done) - done);
    const size_t kept = (match.strips_left ? strip_end(before) : before).size();
    if (kept > 0) encode_between({done, done + kept});
    ids.push_back(match.id);
    at += match.length;
    if (match.strips_right) spaces_end = text.size() - strip_start(text.substr(std::max(at, spaces_end))).size();
    done = match.strips_right ? spaces_end : at;
  }
  if (done < text.size()) encode_between({done, text.size()});
}

}  // namespace frit::llm
