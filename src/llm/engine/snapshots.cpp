#include "llm/engine/snapshots.hpp"

#include <algorithm>
#include <utility>

namespace frit::llm {
namespace {

/// A snapshot this often bounds what is read again where nobody foresaw a change.
constexpr int64_t kSnapshotPeriod = 2048;

bool is_marked(const Sequence& sequence, int64_t length) {
  return length % kSnapshotPeriod == 0 || std::ranges::count(sequence.marks, length) > 0;
}

}  // namespace

int64_t Snapshots::resumable(std::span<const Page> pages, int64_t length) const {
  if (!is_recurrent_) return length;
  for (int64_t number = pages_for(length) - 1; number >= 0; --number) {
    const auto after = slots_.upper_bound({pages[number], length});
    if (after != slots_.begin() && std::prev(after)->first.first == pages[number])
      return std::prev(after)->first.second;
  }
  return 0;
}

void Snapshots::resume(Sequence& sequence) {
  if (!is_recurrent_) return;
  const int64_t length = sequence.cached;
  const Page own = length > 0 ? list_.hold(slots_.at({sequence.pages[pages_for(length) - 1], length})) : kNoPage;
  if (sequence.state != kNoPage) list_.let_go(sequence.state);
  sequence.state = own;
  for (const Page slot : std::exchange(sequence.next_states, {})) list_.let_go(slot);
  sequence.next_lengths.clear();
}

int64_t Snapshots::wanted(const Sequence& sequence, int64_t drafts) const {
  return is_recurrent_ ? 1 + drafts - std::ssize(sequence.next_states) : 0;
}

int64_t Snapshots::wanted_for_marks(const Sequence& sequence, int64_t length) const {
  int64_t count = 0;
  for (int64_t each = sequence.cached + 1; is_recurrent_ && each < length; ++each)
    count += is_marked(sequence, each) ? 1 : 0;
  return count;
}

void Snapshots::take(Sequence& sequence, int64_t slots) {
  for (; slots > 0; --slots) {
    const Page slot = sequence.next_states.emplace_back(list_.take());
    while (keys_.contains(slot)) detach(*keys_[slot].begin());
  }
}

void Snapshots::plan(Sequence& sequence, int64_t tokens, int64_t drafts) const {
  if (!is_recurrent_) return;
  std::vector<int64_t>& lengths = sequence.next_lengths;
  lengths.clear();
  for (int64_t draft = 0; draft <= drafts; ++draft) lengths.push_back(sequence.cached + tokens + draft);
  for (int64_t each = lengths[0] - 1; each > sequence.cached && lengths.size() < sequence.next_states.size(); --each) {
    if (is_marked(sequence, each)) lengths.push_back(each);
  }
}

void Snapshots::commit(Sequence& sequence) {
  for (size_t i = 0; i < sequence.next_lengths.size(); ++i) {
    const int64_t length = sequence.next_lengths[i];
    if (length > sequence.cached) continue;
    const Page slot = sequence.next_states[i];
    list_.set_worth(slot, is_marked(sequence, length) ? PageList::Worth::much : PageList::Worth::little);
    attach({sequence.pages[pages_for(length) - 1], length}, slot);
  }
  resume(sequence);
}

void Snapshots::keep(const Sequence& sequence) {
  if (keys_.contains(sequence.state)) list_.set_worth(sequence.state, PageList::Worth::much);
}

void Snapshots::attach(Key key, Page slot) {
  if (slots_.contains(key)) detach(key);
  slots_[key] = slot;
  keys_[slot].insert(key);
}

void Snapshots::detach(Key key) {
  const Page slot = slots_.extract(key).mapped();
  keys_[slot].erase(key);
  if (!keys_[slot].empty()) return;
  keys_.erase(slot);
  list_.set_worth(slot, PageList::Worth::none);
}

void Snapshots::share(Page page, Page heir, int64_t length) {
  for (auto next = slots_.lower_bound({page, 0}); next != slots_.end() && next->first <= Key(page, length); ++next) {
    if (!slots_.contains({heir, next->first.second})) attach({heir, next->first.second}, next->second);
  }
}

void Snapshots::forget(Page page, int64_t length) {
  for (auto next = slots_.upper_bound({page, length}); next != slots_.end() && next->first.first == page;)
    detach(next++->first);
}

}  // namespace frit::llm
