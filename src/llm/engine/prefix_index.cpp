#include "llm/engine/prefix_index.hpp"

#include <algorithm>

namespace frit::llm {

PrefixIndex::Key PrefixIndex::Key::of(const Sequence& sequence, int64_t number, int64_t end) {
  const auto first = sequence.tokens.begin() + number * kPageSize;
  return {number > 0 ? sequence.pages[number - 1] : -1,
          sequence.scope,
          {first, first + std::min(kPageSize, end - number * kPageSize)}};
}

std::optional<PrefixIndex::Match> PrefixIndex::find(const Key& key) const {
  std::optional<Match> best;
  const auto consider = [&](const Key& other, Page page) {
    if (other.parent != key.parent || other.scope != key.scope) return;
    const int64_t common = std::ranges::mismatch(key.tokens, other.tokens).in1 - key.tokens.begin();
    if (common > (best ? best->common : 0)) best = {page, common, std::ssize(other.tokens)};
  };
  // In sorted order, one of its neighbours has the most in common with it.
  const auto after = pages_.lower_bound(key);
  if (after != pages_.begin()) consider(std::prev(after)->first, std::prev(after)->second);
  if (after != pages_.end()) consider(after->first, after->second);
  return best;
}

Page PrefixIndex::insert(Key key, Page page) {
  erase(page);
  const auto [entry, is_new] = pages_.emplace(std::move(key), page);
  if (is_new) entries_.emplace(page, entry);
  return entry->second;
}

void PrefixIndex::erase(Page page) {
  if (const auto entry = entries_.extract(page)) pages_.erase(entry.mapped());
}

}  // namespace frit::llm
