#pragma once

#include "cpu/kernel.hpp"
#include "shared/elementwise.hpp"

namespace frit::cpu {

void plan_map(const shared::Map& map, PlanBuilder& plan);

/// Calls `body(offsets, count)` on all threads, for stretches of at most `limit` elements of the walk's lines.
template <class Body>
void for_each_stretch(const shared::Walk& walk, int64_t limit, const Body& body) {
  const int64_t per_line = ceil_div(walk.sizes[0], limit);
  for_each_item(walk.lines * per_line, std::min(walk.sizes[0], limit), thread_count(), [&](int64_t item, int) {
    const int64_t first = item % per_line * limit;
    int64_t offsets[shared::kMaxOperands];
    walk.locate(item / per_line, first, offsets);
    body(offsets, std::min(limit, walk.sizes[0] - first));
  });
}

}  // namespace frit::cpu
