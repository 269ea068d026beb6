#include "llm/engine/page_list.hpp"

#include <algorithm>

namespace frit::llm {

void PageList::grow(int64_t pages) {
  while (size() < pages) {
    entries_.push_back({.holders = 1});
    let_go(static_cast<Page>(size() - 1));
  }
}

Page PageList::take() {
  const Page page = hold(std::ranges::find(unheld_, false, &std::list<Page>::empty)->front());
  entries_[page].worth = Worth::none;
  return page;
}

Page PageList::hold(Page page) {
  if (entries_[page].holders++ == 0) queue_of(page).erase(entries_[page].place);
  return page;
}

void PageList::let_go(Page page) {
  if (--entries_[page].holders == 0) entries_[page].place = queue_of(page).insert(queue_of(page).end(), page);
}

void PageList::set_worth(Page page, Worth worth) {
  hold(page);
  entries_[page].worth = worth;
  let_go(page);
}

}  // namespace frit::llm
