#pragma once

#include <span>
#include <unordered_map>

#include "llm/engine/page_list.hpp"

namespace frit::llm {

/// The pages of layers with a window. Each is the companion of a full page with the same tokens. A sequence holds only
/// those of its window, and can go on from wherever that window's companions are still there.
class WindowPages {
 public:
  /// With a window of 0 there are none, and a sequence can go on from anywhere.
  WindowPages(int64_t window, PageList& list) : window_(window), list_(list) {}

  /// The longest beginning, of at most `length` tokens, that it can go on from.
  int64_t resumable(std::span<const Page> pages, int64_t length) const;
  /// Lets go of what it holds, and takes hold of the window at `cached`, which is resumable.
  void resume(Sequence& sequence);
  /// How many more it needs to reach `length`, and taking those.
  int64_t wanted(const Sequence& sequence, int64_t length) const;
  void extend(Sequence& sequence, int64_t length);
  /// After `cached` has grown: lets go of what has left the window.
  void slide(Sequence& sequence);
  /// Makes what it holds among the last to be given up.
  void keep(const Sequence& sequence);

  /// A full page loses its companion, which goes to `heir` if that has none.
  void forget(Page page, Page heir = kNoPage);

 private:
  int64_t first_page(int64_t length) const { return std::max<int64_t>(length - window_, 0) / kPageSize; }
  void attach(Page page, Page companion);

  int64_t window_;
  PageList& list_;
  std::unordered_map<Page, Page> companions_;
  /// The other way round.
  std::unordered_map<Page, Page> owners_;
};

}  // namespace frit::llm
