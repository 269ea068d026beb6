#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "llm/engine/page_list.hpp"

namespace frit::llm {

/// The states of recurrent layers. Each is a snapshot after some tokens, and belongs to the full pages that have the
/// last of them. A pass reads one and writes others, so a pass that fails and a draft that is wrong spoil nothing.
class Snapshots {
 public:
  /// Unless `is_recurrent` there are none, and a sequence can go on from anywhere.
  Snapshots(bool is_recurrent, PageList& list) : is_recurrent_(is_recurrent), list_(list) {}

  /// The longest beginning, of at most `length` tokens, that it can go on from.
  int64_t resumable(std::span<const Page> pages, int64_t length) const;
  /// Lets go of what it holds, and takes hold of the snapshot at `cached`, which is resumable.
  void resume(Sequence& sequence);
  /// How many more slots it needs for a pass with `drafts`, and how many for the marks before `length`.
  int64_t wanted(const Sequence& sequence, int64_t drafts) const;
  int64_t wanted_for_marks(const Sequence& sequence, int64_t length) const;
  void take(Sequence& sequence, int64_t slots);
  /// Before a pass: sets the lengths at which it stores the state.
  void plan(Sequence& sequence, int64_t tokens, int64_t drafts) const;
  /// After that pass, when `cached` has grown.
  void commit(Sequence& sequence);
  /// Makes what it holds among the last to be given up.
  void keep(const Sequence& sequence);

  /// Gives `heir` the snapshots that a full page has of the first `length` tokens, as it has those tokens too.
  void share(Page page, Page heir, int64_t length);
  /// A full page loses its snapshots after `length`.
  void forget(Page page, int64_t length);

 private:
  /// The page, and the number of tokens.
  using Key = std::pair<Page, int64_t>;

  void attach(Key key, Page slot);
  void detach(Key key);

  bool is_recurrent_;
  PageList& list_;
  std::map<Key, Page> slots_;
  std::unordered_map<Page, std::set<Key>> keys_;
};

}  // namespace frit::llm
