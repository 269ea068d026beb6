#include "ops/collectives/traffic.hpp"

#include "core/ranks/group_state.hpp"

namespace frit::ops {

void Traffic::add(int home, Share rows, int away) {
  const Share there{totals_[away], totals_[away] + rows.size()};
  totals_[away] = there.last;
  const bool is_mine = home == group_.rank() || away == group_.rank();
  if (is_mine && rows.size() > 0) stretches_.push_back({home, rows.first, away, there});
}

std::vector<Share> Traffic::window_at(int away, Chunk chunk) const {
  const int64_t total = totals_[away];
  const int64_t origin = chunk.count > 1 ? origins_[away] : 0;
  const auto [first, last] = share_of(total, chunk.count, chunk.index);
  std::vector<Share> pieces;
  for (const int64_t shift : {origin, origin - total}) {
    const Share piece = common_part({first + shift, last + shift}, {0, total});
    if (piece.size() > 0) pieces.push_back(piece);
  }
  return pieces;
}

void Traffic::for_each_piece(Chunk chunk, const auto& at_home, const auto& away) const {
  for (const Stretch& stretch : stretches_) {
    for (const Share window : window_at(stretch.away, chunk)) {
      const Share there = common_part(window, stretch.away_rows);
      if (there.size() == 0) continue;
      const int64_t shift = stretch.home_row - stretch.away_rows.first;
      if (stretch.home == group_.rank()) at_home(stretch.away, Share{there.first + shift, there.last + shift});
      if (stretch.away == group_.rank()) away(stretch.home, there);
    }
  }
}

void Traffic::outward(Exchange& exchange, const Tensor& at_home, const Tensor& away, Chunk chunk) const {
  if (!at_home) return;
  for_each_piece(
      chunk, [&](int peer, Share rows) { exchange.send(group_, peer, rows_of(at_home, rows)); },
      [&](int peer, Share rows) { exchange.receive(group_, peer, rows_of(away, rows)); });
}

void Traffic::homeward(Exchange& exchange, const Tensor& away, const Tensor& at_home, Chunk chunk) const {
  if (!away) return;
  for_each_piece(
      chunk, [&](int peer, Share rows) { exchange.receive(group_, peer, rows_of(at_home, rows)); },
      [&](int peer, Share rows) { exchange.send(group_, peer, rows_of(away, rows)); });
}

}  // namespace frit::ops
