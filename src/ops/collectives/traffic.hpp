// Which rows go where. Rows have a home rank, and are multiplied at another, where they are "away".
#pragma once

#include "ops/collectives/exchange.hpp"

namespace frit::ops {

inline Tensor rows_of(const Tensor& x, Share rows) { return x ? x.slice(0, rows.first, rows.last) : x; }

/// It is empty if they do not meet.
inline Share common_part(Share a, Share b) {
  const int64_t first = std::max(a.first, b.first);
  return {first, std::max(first, std::min(a.last, b.last))};
}

class Traffic {
 public:
  explicit Traffic(const Group& group) : group_(group), totals_(group.size()), origins_(group.size()) {}

  /// A rank lays out the rows that come to it in the order that they are added. All ranks add the same.
  void add(int home, Share rows, int away);
  /// The rank's first chunk starts with the rows that are added next, and its last wraps round.
  /// Ranks that start in different places do not all talk to the same peer at once.
  void start_chunks_here(int away) { origins_[away] = totals_[away]; }

  int64_t rows_at(int away) const { return totals_[away]; }
  /// The rows of a chunk, of those that are away at this rank.
  std::vector<Share> window(Chunk chunk) const { return window_at(group_.rank(), chunk); }

  /// These pass an absent tensor.
  void outward(Exchange& exchange, const Tensor& at_home, const Tensor& away, Chunk chunk = {}) const;
  void homeward(Exchange& exchange, const Tensor& away, const Tensor& at_home, Chunk chunk = {}) const;

 private:
  struct Stretch {
    int home;
    int64_t home_row;
    int away;
    Share away_rows;
  };

  std::vector<Share> window_at(int away, Chunk chunk) const;
  void for_each_piece(Chunk chunk, const auto& at_home, const auto& away) const;

  Group group_;
  /// Only those that this rank has a part in.
  std::vector<Stretch> stretches_;
  std::vector<int64_t> totals_;
  std::vector<int64_t> origins_;
};

}  // namespace frit::ops
