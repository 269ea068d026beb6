#include "llm/engine/page_pool.hpp"

#include <utility>

#include "core/fail.hpp"

namespace frit::llm {

PagePool::PagePool(const ModelState& model, const CacheOptions& options)
    : cache(model, options.dtype, options.context.value_or(model.info.context)),
      model_(model),
      step_tokens_(options.step_tokens),
      size_(CacheSize::choose(model, cache, options)) {
  for (const PageKind kind : kPageKinds) grow(kind, size_.pages[kind].first);
}

void PagePool::count_pages(EngineStats& stats) const {
  stats.pages = stats.most_pages = stats.used_pages = 0;
  for (const PageKind kind : kPageKinds) {
    stats.pages += lists_[kind].size();
    stats.most_pages += most_pages(kind);
    stats.used_pages += lists_[kind].size() - lists_[kind].available();
  }
  stats.cache_bytes = bytes();
}

int64_t PagePool::bytes() const {
  int64_t total = 0;
  for (const PageKind kind : kPageKinds) total += lists_[kind].size() * size_.pages[kind].bytes_each;
  return total;
}

Error PagePool::exhausted(int64_t tokens) const {
  return {ErrorKind::memory, fmt::format("{} is out of memory: the cache has {} bytes, which is too few for {} tokens",
                                         model_.device.id(), bytes(), tokens)};
}

int64_t PagePool::most_pages(PageKind kind) const {
  int64_t room = size_.bytes;
  for (const PageKind other : kPageKinds) {
    const CacheSize::Pages& pages = size_.pages[other];
    if (other != kind) room -= std::max(lists_[other].size(), pages.reserved) * pages.bytes_each;
  }
  const CacheSize::Pages& own = size_.pages[kind];
  return own.bytes_each > 0 ? std::min(own.most, room / own.bytes_each) : own.most;
}

void PagePool::grow(PageKind kind, int64_t pages) {
  const std::string what = kind == PageKind::recurrent ? fmt::format("{} recurrent states", pages)
                                                       : fmt::format("a cache of {} tokens", pages * kPageSize);
  with_subject(what, [&] { cache.grow(kind, pages); });
  lists_[kind].grow(pages);
}

/// Other programs may hold memory too, so the limit comes down to what there turns out to be.
bool PagePool::make_room(PageKind kind, int64_t wanted) {
  constexpr int64_t kLeastPages = 4;
  const PageList& list = lists_[kind];
  const int64_t needed = list.size() - list.available() + wanted;
  if (wanted <= list.cheap() || (2 * needed <= list.size() && list.size() >= size_.pages[kind].kept)) return true;
  while (list.size() < most_pages(kind)) {
    const int64_t target = std::min(most_pages(kind), std::max({2 * list.size(), needed, kLeastPages}));
    try {
      const Device device = model_.device;
      const Tensor room =
          Tensor::empty({device.is_cpu() || list.size() == 0 ? 0 : activation_room(device)}, DType::u8, device);
      grow(kind, target);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory || model_.ranks.is_split()) throw;
      if (target <= std::max(needed, list.size() + 1)) break;
      size_.pages[kind].most = std::max(needed, (list.size() + target) / 2);
      continue;
    }
    // Nobody will ask for the old sizes again.
    if (target > kLeastPages) model_.device.trim();
    break;
  }
  return wanted <= list.available();
}

void PagePool::forget(Page page, Page heir) {
  index_.erase(page);
  windows_.forget(page, heir);
  if (heir != kNoPage) snapshots_.share(page, heir, INT64_MAX);
  snapshots_.forget(page, 0);
}

void PagePool::let_go(Page page, Page heir) {
  PageList& list = lists_[PageKind::full];
  if (list.holders(page) == 1 && !index_.contains(page)) forget(page, heir);
  list.set_worth(page, index_.contains(page) ? PageList::Worth::much : PageList::Worth::none);
  list.let_go(page);
}

bool PagePool::reserve(Sequence& sequence, int64_t drafts) {
  const int64_t reach = std::min(sequence.size(), sequence.cached + step_tokens_);
  const int64_t pages = pages_for(sequence.size() + drafts) - std::ssize(sequence.pages);
  const int64_t slots = snapshots_.wanted(sequence, drafts);
  if (!make_room(PageKind::full, pages) || !make_room(PageKind::window, windows_.wanted(sequence, reach + drafts)) ||
      !make_room(PageKind::recurrent, slots))
    return false;
  const int64_t with_marks = slots + snapshots_.wanted_for_marks(sequence, reach);
  make_room(PageKind::recurrent, with_marks);
  for (int64_t i = 0; i < pages; ++i) forget(sequence.pages.emplace_back(lists_[PageKind::full].take()));
  windows_.extend(sequence, reach + drafts);
  snapshots_.take(sequence, std::min(with_marks, lists_[PageKind::recurrent].available()));
  return true;
}

bool PagePool::reserve_rest(Sequence& sequence, int64_t spare, bool copies) {
  const PageList& list = lists_[PageKind::full];
  const int64_t wanted = pages_for(sequence.size()) - std::ssize(sequence.pages) + (copies ? 1 : 0);
  if (list.size() - list.available() + wanted + spare > most_pages(PageKind::full)) return false;
  if (!copies) return reserve(sequence);
  const auto pop = [](std::vector<Page>& pages) {
    if (pages.empty()) return kNoPage;
    const Page last = pages.back();
    pages.pop_back();
    return last;
  };
  const Page source = pop(sequence.pages);
  const Page window_source = pop(sequence.window_pages);
  const std::shared_ptr<void> at_exit(nullptr, [&](void*) {
    if (window_source != kNoPage) lists_[PageKind::window].let_go(window_source);
    let_go(source);
  });
  const size_t last = sequence.pages.size();
  const int64_t count = sequence.cached % kPageSize;
  if (!reserve(sequence)) return false;
  cache.copy_tokens(PageKind::full, source, sequence.pages[last], count);
  if (window_source != kNoPage) cache.copy_tokens(PageKind::window, window_source, sequence.window_pages[last], count);
  snapshots_.share(source, sequence.pages[last], sequence.cached);
  sequence.published -= count;
  return true;
}

bool PagePool::admit(Sequence& sequence, int64_t reusable, int64_t spare) {
  int64_t found = 0;
  int64_t listed = 0;
  while (found % kPageSize == 0) {
    const auto match = index_.find(PrefixIndex::Key::of(sequence, found / kPageSize, reusable));
    if (!match) break;
    sequence.pages.push_back(lists_[PageKind::full].hold(match->page));
    listed = found + match->tokens;
    found += match->common;
  }
  resume(sequence, found);
  const int64_t cached = sequence.published = sequence.cached;
  if (cached < found && std::ranges::count(sequence.marks, found) == 0) sequence.marks.push_back(found);
  // It can take over a partial page that holds no more than it needs, and that nobody else uses.
  const int64_t partial = cached % kPageSize;
  const bool copies = partial > 0 && (cached < listed || lists_[PageKind::full].holders(sequence.pages.back()) > 1);
  if (partial > 0 && !copies) snapshots_.forget(sequence.pages.back(), cached);
  try {
    if (reserve_rest(sequence, spare, copies)) return true;
  } catch (...) {
    resume(sequence, 0);
    throw;
  }
  resume(sequence, 0);
  // The page that it would copy may be just the one that it lacks.
  return copies && spare == 0 && admit(sequence, cached - partial, spare);
}

void PagePool::advance(Sequence& sequence, int64_t count) {
  sequence.cached += count;
  windows_.slide(sequence);
  snapshots_.commit(sequence);
}

void PagePool::publish(Sequence& sequence, int64_t count) {
  if (count <= sequence.published) return;
  for (int64_t number = sequence.published / kPageSize; number < pages_for(count); ++number) {
    Page& own = sequence.pages[number];
    const Page listed = index_.insert(PrefixIndex::Key::of(sequence, number, count), own);
    // Another sequence was quicker with the same tokens.
    if (listed != own && number < count / kPageSize)
      let_go(std::exchange(own, lists_[PageKind::full].hold(listed)), listed);
  }
  sequence.published = count;
}

void PagePool::resume(Sequence& sequence, int64_t kept) {
  do {
    sequence.cached = snapshots_.resumable(sequence.pages, kept);
    kept = windows_.resumable(sequence.pages, sequence.cached);
  } while (kept < sequence.cached);
  windows_.resume(sequence);
  snapshots_.resume(sequence);
  for (; std::ssize(sequence.pages) > pages_for(kept); sequence.pages.pop_back()) let_go(sequence.pages.back());
  sequence.published = std::min(sequence.published, kept);
}

void PagePool::rewind(Sequence& sequence, int64_t kept) {
  std::erase_if(sequence.marks, [&](int64_t mark) { return mark > sequence.size(); });
  if (kept >= sequence.cached) return;
  const int64_t published = sequence.published;
  resume(sequence, kept);
  // It must not write to pages that others may read.
  if (sequence.cached < published) resume(sequence, 0);
  if (!sequence.pages.empty()) snapshots_.forget(sequence.pages.back(), sequence.cached);
}

void PagePool::release(Sequence& sequence) {
  windows_.keep(sequence);
  snapshots_.keep(sequence);
  resume(sequence, 0);
}

void PagePool::widen() {
  for (Page page = 0; page < lists_[PageKind::full].size(); ++page) {
    forget(page);
    lists_[PageKind::full].set_worth(page, PageList::Worth::none);
  }
  cache.widen();
}

}  // namespace frit::llm
