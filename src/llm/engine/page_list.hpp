#pragma once

#include <array>
#include <list>

#include "llm/engine/sequence.hpp"

namespace frit::llm {

/// Counts who holds each page of one kind. A page that nobody holds keeps its content until it is taken again.
class PageList {
 public:
  /// Of a page's content. Pages are taken in this order, and then the least recently held first.
  enum class Worth : uint8_t { none, little, much };

  int64_t size() const { return std::ssize(entries_); }
  int64_t available() const { return cheap() + std::ssize(unheld_.back()); }
  /// Those that can be taken with little loss.
  int64_t cheap() const { return std::ssize(unheld_[0]) + std::ssize(unheld_[1]); }
  int holders(Page page) const { return entries_[page].holders; }

  void grow(int64_t pages);
  /// There must be one available. It is then worth nothing, and has one holder.
  Page take();
  Page hold(Page page);
  void let_go(Page page);
  void set_worth(Page page, Worth worth);
  void raise_worth(Page page, Worth worth) { set_worth(page, std::max(worth, entries_[page].worth)); }

 private:
  struct Entry {
    int holders = 0;
    Worth worth = Worth::none;
    std::list<Page>::iterator place{};
  };

  std::list<Page>& queue_of(Page page) { return unheld_.at(static_cast<size_t>(entries_[page].worth)); }

  std::vector<Entry> entries_;
  std::array<std::list<Page>, 3> unheld_;
};

}  // namespace frit::llm
