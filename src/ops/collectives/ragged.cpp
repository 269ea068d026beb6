#include "ops/collectives/ragged.hpp"

#include "args/ops/clip.hpp"
#include "ops/collectives/collectives.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

void require_room(const RaggedTraffic& traffic, const RowLimits& limits, Way way) {
  for (int rank = 0; rank < std::ssize(limits); ++rank) {
    const auto [has, room] = limits[rank];
    const int64_t leaving = way == Way::outward ? traffic.rows_from(rank) : traffic.rows_at(rank);
    const int64_t coming = way == Way::outward ? traffic.rows_at(rank) : traffic.rows_from(rank);
    require(leaving <= has, "the counts call for {} rows from rank {}, which has {}", leaving, rank, has);
    require(room < 0 || coming <= room, "{} rows would come to rank {}, which has room for {}", coming, rank, room);
  }
}

}  // namespace

Share Slots::of(int rank) const {
  const int64_t past = rank - dealing_ranks();
  return past < 0 ? share_of(dealt, dealing_ranks(), rank) : Share{dealt + past, dealt + past + 1};
}

RaggedTraffic::RaggedTraffic(const Slots& slots, std::span<const int32_t> counts)
    : Traffic(slots.group), rank_(slots.group.rank()), home_rows_(slots.group.size()) {
  for (int owner = 0; owner < slots.group.size(); ++owner) {
    for (int64_t slot = slots.of(owner).first; slot < slots.of(owner).last; ++slot) {
      const int64_t first = rows_at(owner);
      for (int home = 0; home < slots.group.size(); ++home) {
        const int64_t count = counts[home * slots.count() + slot];
        require(count >= 0, "count {} of rank {} is negative, or above 2^31 - 1", slot, home);
        add(home, {home_rows_[home], home_rows_[home] + count}, owner);
        home_rows_[home] += count;
      }
      if (owner == rank_) own_slots_.push_back({first, rows_at(owner)});
    }
  }
}

int64_t room_for_rows(const Check& check, const Group& group, int64_t rows, std::optional<int64_t> max_rows) {
  require(max_rows.value_or(0) >= 0, "max_rows is {}, expected 0 or more", max_rows.value_or(0));
  const RowLimits& limits = check.negotiation().gather(group, {rows, max_rows.value_or(-1)});
  const int64_t all = joined_shares(limits).back().last;
  require(all <= INT32_MAX, "the ranks have {} rows, above the limit of 2^31 - 1", all);
  return max_rows.value_or(all);
}

Tensor gather_counts(PlanBuilder& plan, const Group& group, const Tensor& counts) {
  // A count that would wrap becomes one that is refused.
  const Tensor narrow =
      counts.dtype() == DType::i32
          ? counts
          : as_dtype(plan, plan(Clip{counts, Operand(-1), Operand(int64_t{INT32_MAX} + 1)}), DType::i32);
  Exchange exchange(plan);
  Tensor all = stack_ranks(plan, exchange, group, narrow);
  exchange.complete();
  return all;
}

void with_ragged_traffic(PlanBuilder& plan, const Slots& slots, const RowLimits& limits, Way way, const Tensor& counts,
                         std::function<void(PlanBuilder&, const RaggedTraffic&)> planner) {
  const Tensor table = contiguous(plan, counts);
  plan.plan_when_run([=, planner = std::move(planner)](const Run& run, PlanBuilder& later) {
    std::vector<int32_t> on_host(table.elements());
    run.queue.download(on_host.data(), run.data(table), table.bytes());
    const RaggedTraffic traffic(slots, on_host);
    require_room(traffic, limits, way);
    planner(later, traffic);
  });
}

}  // namespace frit::ops
