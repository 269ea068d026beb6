#include "llm/engine/page_pool.hpp"

#include "core/fail.hpp"

namespace frit::llm {

PagePool::PagePool(const ModelState& model, const CacheOptions& options)
    : cache(model, options.dtype), model_(model), size_(CacheSize::choose(model, cache.page_bytes(), options)) {
  grow(size_.first_pages);
}

void PagePool::grow(int64_t pages) {
  with_subject(fmt::format("a cache of {} tokens", pages * kPageSize), [&] { cache.grow(pages); });
  const auto before = static_cast<Page>(slots_.size());
  slots_.resize(pages);
  for (auto page = static_cast<Page>(pages); page > before;) free_.push_back(--page);
}

/// Other programs may hold memory too, so the limit comes down to what there turns out to be.
void PagePool::grow_for(int64_t wanted) {
  constexpr int64_t kLeastPages = 4;
  const int64_t needed = used_pages() + wanted;
  if (wanted <= std::ssize(free_) || (2 * needed <= pages() && pages() >= size_.kept_pages)) return;
  while (pages() < size_.most_pages) {
    const int64_t target = std::min(size_.most_pages, std::max({2 * pages(), needed, kLeastPages}));
    try {
      const Device device = model_.device;
      const Tensor room =
          Tensor::empty({device.is_cpu() || pages() == 0 ? 0 : activation_room(device)}, DType::u8, device);
      grow(target);
      break;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory || model_.ranks.is_split()) throw;
      if (target <= std::max(needed, pages() + 1)) break;
      size_.most_pages = std::max(needed, (pages() + target) / 2);
    }
  }
  // Nobody will ask for the old sizes again.
  if (pages() > kLeastPages) model_.device.trim();
}

Error PagePool::exhausted(int64_t tokens) const {
  return {ErrorKind::memory, fmt::format("{} is out of memory: the cache has room for {} tokens, and {} are wanted",
                                         model_.device.id(), pages() * kPageSize, tokens)};
}

Page PagePool::hold(Page page) {
  if (slots_[page].holders++ == 0) unheld_.erase(slots_[page].place_in_unheld);
  return page;
}

void PagePool::let_go(Page page) {
  if (--slots_[page].holders > 0) return;
  if (index_.contains(page)) {
    slots_[page].place_in_unheld = unheld_.insert(unheld_.end(), page);
  } else {
    free_.push_back(page);
  }
}

void PagePool::evict() {
  index_.erase(free_.emplace_back(unheld_.front()));
  unheld_.pop_front();
}

bool PagePool::reserve(Sequence& sequence, int64_t tokens) {
  const int64_t wanted = pages_for(tokens) - std::ssize(sequence.pages);
  grow_for(wanted);
  if (wanted > pages() - used_pages()) return false;
  for (int64_t i = 0; i < wanted; ++i) {
    if (free_.empty()) evict();
    slots_[sequence.pages.emplace_back(free_.back())].holders = 1;
    free_.pop_back();
  }
  return true;
}

bool PagePool::admit(Sequence& sequence, int64_t reusable, int64_t spare) {
  const auto find_next = [&] {
    return index_.find(PrefixIndex::Key::of(sequence, std::ssize(sequence.pages), reusable));
  };
  const auto adopt = [&](const PrefixIndex::Match& match) {
    sequence.pages.push_back(hold(match.page));
    sequence.published = sequence.cached += match.common;
  };
  std::optional<PrefixIndex::Match> match = find_next();
  for (; match && match->common == kPageSize; match = find_next()) adopt(*match);
  if (match && match->common == match->tokens && slots_[match->page].holders == 0) {
    adopt(*std::exchange(match, std::nullopt));
  } else if (match) {
    let_go(hold(match->page));  // It is now the last to be evicted.
  }
  const int64_t wanted = pages_for(sequence.size()) - std::ssize(sequence.pages);
  if (used_pages() + wanted + spare > size_.most_pages || !reserve(sequence, sequence.size())) {
    release(sequence);
    return false;
  }
  if (match && index_.contains(match->page)) {
    cache.copy_tokens(match->page, sequence.pages[sequence.cached / kPageSize], match->common);
    sequence.cached += match->common;
  }
  return true;
}

void PagePool::publish(Sequence& sequence, int64_t count) {
  if (count <= sequence.published) return;
  for (int64_t number = sequence.published / kPageSize; number < pages_for(count); ++number) {
    Page& own = sequence.pages[number];
    const Page listed = index_.insert(PrefixIndex::Key::of(sequence, number, count), own);
    // Another sequence was quicker with the same tokens.
    if (listed != own && number < count / kPageSize) let_go(std::exchange(own, hold(listed)));
  }
  sequence.published = count;
}

void PagePool::release(Sequence& sequence, int64_t kept) {
  for (; std::ssize(sequence.pages) > pages_for(kept); sequence.pages.pop_back()) let_go(sequence.pages.back());
  sequence.cached = std::min(sequence.cached, kept);
  sequence.published = std::min(sequence.published, kept);
}

void PagePool::widen() {
  while (!unheld_.empty()) evict();
  cache.widen();
}

}  // namespace frit::llm
