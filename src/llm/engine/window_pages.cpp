#include "llm/engine/window_pages.hpp"

#include <algorithm>
#include <utility>

namespace frit::llm {

int64_t WindowPages::resumable(std::span<const Page> pages, int64_t length) const {
  for (int64_t number = pages_for(length) - 1; window_ > 0 && number >= first_page(length); --number) {
    if (!companions_.contains(pages[number])) length = number * kPageSize;
  }
  return length;
}

void WindowPages::resume(Sequence& sequence) {
  if (window_ == 0) return;
  std::vector<Page> own(first_page(sequence.cached), kNoPage);
  while (std::ssize(own) < pages_for(sequence.cached))
    own.push_back(list_.hold(companions_.at(sequence.pages[own.size()])));
  for (const Page page : std::exchange(sequence.window_pages, own)) {
    if (page != kNoPage) list_.let_go(page);
  }
}

int64_t WindowPages::wanted(const Sequence& sequence, int64_t length) const {
  return window_ > 0 ? pages_for(length) - std::ssize(sequence.window_pages) : 0;
}

void WindowPages::extend(Sequence& sequence, int64_t length) {
  while (wanted(sequence, length) > 0) {
    const Page page = sequence.pages[sequence.window_pages.size()];
    forget(page);
    const Page companion = sequence.window_pages.emplace_back(list_.take());
    if (const auto owner = owners_.extract(companion)) companions_.erase(owner.mapped());
    list_.set_worth(companion, PageList::Worth::little);
    attach(page, companion);
  }
}

void WindowPages::slide(Sequence& sequence) {
  if (window_ == 0) return;
  std::vector<Page>& own = sequence.window_pages;
  int64_t number = first_page(sequence.cached);
  while (number > 0 && own[number - 1] != kNoPage) --number;
  for (; number < first_page(sequence.cached); ++number) {
    const auto needs_it = [&](int64_t mark) { return number >= first_page(mark) && number < pages_for(mark); };
    if (std::ranges::any_of(sequence.marks, needs_it)) list_.set_worth(own[number], PageList::Worth::much);
    list_.let_go(std::exchange(own[number], kNoPage));
  }
}

void WindowPages::keep(const Sequence& sequence) {
  for (const Page page : sequence.window_pages) {
    if (owners_.contains(page)) list_.set_worth(page, PageList::Worth::much);
  }
}

void WindowPages::attach(Page page, Page companion) {
  companions_[page] = companion;
  owners_[companion] = page;
}

void WindowPages::forget(Page page, Page heir) {
  const auto entry = companions_.extract(page);
  if (!entry) return;
  owners_.erase(entry.mapped());
  if (heir != kNoPage && !companions_.contains(heir)) return attach(heir, entry.mapped());
  list_.set_worth(entry.mapped(), PageList::Worth::none);
}

}  // namespace frit::llm
