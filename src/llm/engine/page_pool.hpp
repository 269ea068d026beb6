#pragma once

#include <list>

#include "llm/engine/cache_size.hpp"
#include "llm/engine/prefix_index.hpp"

namespace frit::llm {

/// Deals out a cache's pages, and counts who holds each. A page that nobody holds stays in the prefix index until it is
/// needed. Sequences share only full pages, and so never write where another reads.
class PagePool {
 public:
  PagePool(const ModelState& model, const CacheOptions& options);

  /// Gives the sequence pages for `tokens`, or else none and false.
  bool reserve(Sequence& sequence, int64_t tokens);
  /// For a sequence without pages: finds what it can of its first `reusable` tokens in the index, and reserves pages
  /// for the rest. False unless `spare` pages are then left.
  bool admit(Sequence& sequence, int64_t reusable, int64_t spare);
  /// Enters the sequence's first `count` tokens in the index. They are cached, and must never be taken back.
  void publish(Sequence& sequence, int64_t count);
  /// Takes back the pages that the first `kept` tokens do not need.
  void release(Sequence& sequence, int64_t kept = 0);
  /// As `KvCache::widen`. No sequence that has published may hold pages.
  void widen();

  int64_t context() const { return size_.context; }
  int64_t pages() const { return std::ssize(slots_); }
  int64_t most_pages() const { return size_.most_pages; }
  int64_t used_pages() const { return pages() - std::ssize(free_) - std::ssize(unheld_); }
  int64_t bytes() const { return pages() * cache.page_bytes(); }
  /// The error for a sequence that gets no pages even when it is alone.
  Error exhausted(int64_t tokens) const;

  KvCache cache;

 private:
  struct Slot {
    int holders = 0;
    std::list<Page>::iterator place_in_unheld{};
  };

  void grow(int64_t pages);
  void grow_for(int64_t wanted);
  /// Of a page in the index.
  Page hold(Page page);
  void let_go(Page page);
  void evict();

  const ModelState& model_;
  CacheSize size_;
  PrefixIndex index_;
  std::vector<Slot> slots_;
  std::vector<Page> free_;
  /// The index's pages that nobody holds, the least recently used first. Children come before their parents, since
  /// whoever holds a page holds those before it, and lets go of them last.
  std::list<Page> unheld_;
};

}  // namespace frit::llm
