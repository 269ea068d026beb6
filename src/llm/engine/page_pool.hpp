#pragma once

#include "frit/engine.hpp"
#include "llm/engine/cache_size.hpp"
#include "llm/engine/prefix_index.hpp"
#include "llm/engine/snapshots.hpp"
#include "llm/engine/window_pages.hpp"

namespace frit::llm {

/// Deals out a cache's pages. A page that nobody holds stays in the prefix index until it is needed. Sequences share
/// only full pages, and so never write where another reads. Only the pool changes a sequence's `cached`.
class PagePool {
 public:
  PagePool(const ModelState& model, const CacheOptions& options);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  /// Gives the sequence pages for its tokens and `drafts` more, and what else its next pass needs. Or none, and false.
  bool reserve(Sequence& sequence, int64_t drafts = 0);
  /// For a sequence without pages: finds what it can of its first `reusable` tokens in the index, and reserves the
  /// rest. False unless `spare` pages are then left.
  bool admit(Sequence& sequence, int64_t reusable, int64_t spare);
  /// Before a pass over its next `tokens` and `drafts`, and after it, with the count of those that it keeps.
  void plan(Sequence& sequence, int64_t tokens, int64_t drafts) const { snapshots_.plan(sequence, tokens, drafts); }
  void advance(Sequence& sequence, int64_t count);
  /// Enters the sequence's first `count` tokens in the index. They are cached, and must never be taken back.
  void publish(Sequence& sequence, int64_t count);
  /// Leaves at most `kept` tokens cached, and fewer if layers have forgotten what going on from there takes.
  void rewind(Sequence& sequence, int64_t kept);
  /// Takes back all of its pages. Others can go on from where it has published.
  void release(Sequence& sequence);
  /// As `KvCache::widen`. No sequence may hold pages.
  void widen();

  int64_t context() const { return size_.context; }
  int64_t step_tokens() const { return step_tokens_; }
  /// Sets the counts of pages, which are of all kinds together.
  void count_pages(EngineStats& stats) const;
  int64_t bytes() const;
  /// The error for a sequence that gets no pages even when it is alone.
  Error exhausted(int64_t tokens) const;

  KvCache cache;

 private:
  /// As far as the other kinds leave room.
  int64_t most_pages(PageKind kind) const;
  void grow(PageKind kind, int64_t pages);
  /// Whether so many are available, after growing if it can and should.
  bool make_room(PageKind kind, int64_t wanted);
  void let_go(Page page, Page heir = kNoPage);
  void forget(Page page, Page heir = kNoPage);
  /// Goes back to the nearest length from which all layers can go on.
  void resume(Sequence& sequence, int64_t kept);
  /// Reserves as `admit` does. With `copies`, the sequence's last page is another's, and it gets a copy.
  bool reserve_rest(Sequence& sequence, int64_t spare, bool copies);

  const ModelState& model_;
  int64_t step_tokens_;
  CacheSize size_;
  /// Among full pages, children are taken before their parents, since whoever holds a page holds those before it, and
  /// lets go of them last.
  ByKind<PageList> lists_{};
  PrefixIndex index_;
  WindowPages windows_{cache.window, lists_[PageKind::window]};
  Snapshots snapshots_{cache.is_recurrent, lists_[PageKind::recurrent]};
};

}  // namespace frit::llm
