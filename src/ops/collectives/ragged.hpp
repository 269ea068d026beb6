// Traffic whose sizes depend on the data. Each rank's rows are sorted by slot, and each slot has an owner.
// The ranks gather their counts, and each host reads the table and then plans the messages.
#pragma once

#include "core/ranks/negotiation.hpp"
#include "ops/collectives/traffic.hpp"

namespace frit::ops {

/// The ranks own the `dealt` slots as `Group::share` deals them, but for the last ranks, which have one more slot each.
struct Slots {
  Group group;
  int64_t dealt;
  int64_t last_ranks = 0;

  int64_t count() const { return dealt + last_ranks; }
  int64_t dealing_ranks() const { return group.size() - last_ranks; }
  Share of(int rank) const;
  Share mine() const { return of(group.rank()); }
};

/// At their owner, rows are sorted by slot, and then by sender.
class RaggedTraffic : public Traffic {
 public:
  /// `counts` is [ranks, slots].
  RaggedTraffic(const Slots& slots, std::span<const int32_t> counts);

  /// The rows of each slot that this rank owns.
  const std::vector<Share>& own_slots() const { return own_slots_; }
  int64_t away_rows() const { return own_slots_.back().last; }
  int64_t rows_from(int home) const { return home_rows_[home]; }
  int64_t home_rows() const { return home_rows_[rank_]; }

 private:
  int rank_;
  std::vector<Share> own_slots_;
  std::vector<int64_t> home_rows_;
};

enum class Way : uint8_t { outward, homeward };

/// For each rank, the rows that it has, and those that it has room for, or -1 for all.
using RowLimits = std::vector<Negotiation::Numbers>;

/// Gathers the `RowLimits`, and gives this rank's room.
int64_t room_for_rows(const Check& check, const Group& group, int64_t rows, std::optional<int64_t> max_rows);

/// i32 [ranks, slots], from each rank's [slots].
Tensor gather_counts(PlanBuilder& plan, const Group& group, const Tensor& counts);

/// Calls `planner` each time that the plan runs. Counts that do not fit the limits are an error on every rank.
void with_ragged_traffic(PlanBuilder& plan, const Slots& slots, const RowLimits& limits, Way way, const Tensor& counts,
                         std::function<void(PlanBuilder& later, const RaggedTraffic&)> planner);

}  // namespace frit::ops
