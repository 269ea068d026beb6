// Experts' products, fused with the exchanges before or after them.
#include "args/expert_parallel.hpp"
#include "args/ops/gelu.hpp"
#include "args/ops/relu.hpp"
#include "args/ops/silu.hpp"
#include "ops/expert_parallel/ownership.hpp"
#include "ops/staging.hpp"
#include "ops/tensor_parallel/product.hpp"

namespace frit::ops {
namespace {

/// This rank's experts, each with its rows of the activations.
class OwnExperts {
 public:
  OwnExperts(PlanBuilder& plan, const Weight& weights, std::vector<Share> rows)
      : plan_(plan), weights_(weights), rows_(std::move(rows)) {}

  void multiply_window(const Activations& x, const Tensor& y, Share window) const {
    for (int64_t expert = 0; expert < std::ssize(rows_); ++expert) {
      const Share rows = common_part(rows_[expert], window);
      if (rows.size() == 0) continue;
      const PlanBuilder::Scope scope(plan_);
      const Weight weight = weights_.of_expert(expert, std::ssize(rows_)).ready_for(plan_, x);
      multiply(plan_, x.rows(rows), weight, rows_of(y, rows));
    }
  }

 private:
  PlanBuilder& plan_;
  Weight weights_;
  std::vector<Share> rows_;
};

/// One expert's slots from one sender are a block, and the first axis counts blocks.
RaggedTraffic block_traffic(const Group& group, int64_t experts) {
  return {Slots{group, experts}, std::vector<int32_t>(group.size() * experts, 1)};
}

int split_axis(const auto& op) { return op.split == "capacity" ? 1 : 2; }

void activate(PlanBuilder& plan, std::string_view activation, const Tensor& y) {
  if (activation == "relu") plan(Relu{y, y});
  if (activation == "silu") plan(Silu{y, y});
  if (activation == "gelu") plan(Gelu{.x = y, .y = y});
}

/// The rule of the two grouped products. It gives the result's shape.
Shape check_grouped_product(const Check& check, const auto& op) {
  check.rank(op.x, 2, "[rows, inputs]");
  check.rank(op.counts, 1, "[experts]");
  const int64_t outputs =
      check_product(check, op, op.x.size(1), checked_slots(*op.group, op.counts.size(0)).mine().size());
  agree(check, *op.group, "{}, scales {}, {} experts, {} outputs of {}, {}", terms_of(op.x, 0), terms_of(op.x_scale, 0),
        op.counts.size(0), outputs, result_dtype(op, op.x), chunk_terms(op.chunks));
  return {room_for_rows(check, *op.group, op.x.size(0), op.max_rows), outputs};
}

int64_t grouped_chunks(const auto& op, const PlanBuilder& plan, const Traffic& traffic) {
  int64_t rows = 0;
  for (int rank = 0; rank < op.group->size(); ++rank) rows += traffic.rows_at(rank);
  return chunks_for(op.chunks, plan, op.group->size(), rows / op.group->size());
}

}  // namespace

void infer(AllToAllAllGatherBatchMatmul& op, const Check& check) {
  check.rank(op.x, 3, "[experts, capacity, width]");
  const int axis = split_axis(op);
  const int64_t own = checked_slots(*op.group, op.x.size(0)).mine().size();
  agree(check, *op.tensor_group, "{}, scales {}, {}, as rank {} of {}", terms_of(op.x, axis),
        terms_of(op.x_scale, axis), chunk_terms(op.chunks), op.group->rank(), op.group->size());
  const auto& extents = check.negotiation().gather(*op.tensor_group, {op.x.size(axis)});
  const Shape whole = op.x.shape().with(axis, joined_shares(extents).back().last);
  const int64_t outputs = check_product(check, op, whole[2], own);
  agree(check, *op.group, "{} of {}, scales {}, {}, with {} tensor ranks", terms_of(op.x), whole, terms_of(op.x_scale),
        chunk_terms(op.chunks), op.tensor_group->size());
  for (const auto* group : {&op.group, &op.tensor_group}) check.negotiation().agree(**group, op.activation);
  check.output(op.y, {own, op.group->size() * whole[1], outputs}, result_dtype(op, op.x));
}

void decompose(const AllToAllAllGatherBatchMatmul& op, PlanBuilder& plan) {
  const int axis = split_axis(op);
  const std::vector<Share> parts = joined_shares(plan.negotiation().gathered(*op.tensor_group));
  const RaggedTraffic traffic = block_traffic(*op.group, op.x.size(0));
  const Activations arrived = activations_of(op).temporary(plan, 0, traffic.away_rows());
  const bool is_split = op.tensor_group->size() > 1;
  Activations whole = is_split ? arrived.temporary(plan, axis, parts.back().last) : arrived;
  if (axis == 2) whole.scales = arrived.scales;
  const ReshapedOutput y(plan, op.y, whole.values.shape().with(2, op.y.size(2)));
  const OwnExperts experts(plan, weight_of(op), traffic.own_slots());
  const Stage dispatch = [&](Chunk chunk, Exchange& exchange) {
    traffic.outward(exchange, op.x, arrived.values, chunk);
    traffic.outward(exchange, op.x_scale, arrived.scales, chunk);
  };
  const Stage gather = [&](Chunk chunk, Exchange& exchange) {
    for (const Share blocks : traffic.window(chunk)) {
      const Activations from = arrived.rows(blocks);
      const Activations to = whole.rows(blocks);
      gather_shares(exchange, *op.tensor_group, from.values, to.values, axis, parts);
      if (from.scales && axis == 1) gather_shares(exchange, *op.tensor_group, from.scales, to.scales, axis, parts);
    }
  };
  const Stage product = [&](Chunk chunk, Exchange&) {
    for (const Share blocks : traffic.window(chunk)) {
      experts.multiply_window(whole, y, blocks);
      activate(plan, op.activation, rows_of(y, blocks));
    }
  };
  const int64_t ranks = int64_t{op.group->size()} * op.tensor_group->size();
  overlap(plan, chunks_for(op.chunks, plan, ranks, op.x.size(0) * y.size(1)), {dispatch, gather, product});
  y.commit(plan);
}

void infer(BatchMatmulReduceScatterAllToAll& op, const Check& check) {
  const Group& group = *op.group;
  check.rank(op.x, 3, "[own experts, senders * capacity, inputs]");
  require(op.x.size(0) > 0 && op.x.size(1) % group.size() == 0,
          "x has shape {}, expected at least one expert, with equally many slots from each of the {} ranks",
          op.x.shape(), group.size());
  const int64_t width = check_product(check, op, op.x.size(2), op.x.size(0));
  const DType dtype = result_dtype(op, op.x);
  const std::string terms = fmt::format("{} slots of {} {} from {}, split by {}, {}", op.x.size(1), width, dtype,
                                        op.x.dtype(), op.split, chunk_terms(op.chunks));
  agree(check, group, "{}, as tensor rank {} of {}", terms, op.tensor_group->rank(), op.tensor_group->size());
  const int64_t experts = joined_shares(check.negotiation().gather(group, {op.x.size(0)})).back().last;
  require(op.x.size(0) == checked_slots(group, experts).mine().size(),
          "x has {} experts, but this rank owns {} of the {}", op.x.size(0), group.share(experts).size(), experts);
  agree(check, *op.tensor_group, "{}, {} experts, {}, as rank {} of {}", terms, experts, op.bias ? "a bias" : "no bias",
        group.rank(), group.size());
  const Shape whole{experts, op.x.size(1) / group.size(), width};
  check.output(op.y, whole.with(split_axis(op), op.tensor_group->share(whole[split_axis(op)]).size()), dtype);
}

void decompose(const BatchMatmulReduceScatterAllToAll& op, PlanBuilder& plan) {
  const RaggedTraffic traffic = block_traffic(*op.group, op.y.size(0));
  const Shape each_slot{traffic.away_rows(), op.x.size(1) / op.group->size()};
  const Activations x{reshaped(plan, op.x, {each_slot[0], each_slot[1], op.x.size(2)}),
                      reshaped(plan, op.x_scale, each_slot)};
  const int64_t width = op.weight.rank() == 3 ? op.weight.size(1) : op.weight.size(0) / op.x.size(0);
  const bool is_split = op.tensor_group->size() > 1;
  const Tensor sums = plan.temporary(op.y.shape().with(0, each_slot[0]), op.y.dtype());
  const Tensor partial =
      is_split ? plan.temporary(x.values.shape().with(2, width), partial_dtype(op.x, op.y.dtype())) : sums;
  const OwnExperts experts(plan, weight_of(op).summed_over(*op.tensor_group), traffic.own_slots());
  std::map<int64_t, std::vector<Tensor>> terms;
  const Stage product = [&](Chunk chunk, Exchange& exchange) {
    for (const Share blocks : traffic.window(chunk)) {
      experts.multiply_window(x, partial, blocks);
      terms[blocks.first] = scatter_shares(plan, exchange, *op.tensor_group, rows_of(partial, blocks), split_axis(op));
    }
  };
  const Stage send_back = [&](Chunk chunk, Exchange& exchange) {
    for (const Share blocks : traffic.window(chunk)) {
      if (is_split) fold(plan, terms[blocks.first], rows_of(sums, blocks));
    }
    traffic.homeward(exchange, sums, op.y, chunk);
  };
  const int64_t ranks = int64_t{op.group->size()} * op.tensor_group->size();
  overlap(plan, chunks_for(op.chunks, plan, ranks, op.y.size(0) * each_slot[1]), {product, send_back});
}

void infer(AllToAllGroupedMatmul& op, const Check& check) {
  check.output(op.y, check_grouped_product(check, op), result_dtype(op, op.x));
  check.output(op.received, {op.group->share(op.counts.size(0)).size()});
}

void decompose(const AllToAllGroupedMatmul& op, PlanBuilder& plan) {
  const Slots slots{*op.group, op.counts.size(0)};
  const Tensor counts = gather_counts(plan, *op.group, op.counts);
  sum_own_counts(plan, slots, counts, op.received);
  const auto planner = [op](PlanBuilder& later, const RaggedTraffic& traffic) {
    const Activations arrived = activations_of(op).temporary(later, 0, traffic.away_rows());
    const OwnExperts experts(later, weight_of(op), traffic.own_slots());
    const Stage dispatch = [&](Chunk chunk, Exchange& exchange) {
      traffic.outward(exchange, op.x, arrived.values, chunk);
      traffic.outward(exchange, op.x_scale, arrived.scales, chunk);
    };
    const Stage product = [&](Chunk chunk, Exchange&) {
      for (const Share rows : traffic.window(chunk)) experts.multiply_window(arrived, op.y, rows);
    };
    overlap(later, grouped_chunks(op, later, traffic), {dispatch, product});
    fill_with_zeros(later, rows_of(op.y, {traffic.away_rows(), op.y.size(0)}));
  };
  with_ragged_traffic(plan, slots, plan.negotiation().gathered(*op.group), Way::outward, counts, planner);
}

void infer(GroupedMatmulAllToAll& op, const Check& check) {
  check.output(op.y, check_grouped_product(check, op), result_dtype(op, op.x));
}

void decompose(const GroupedMatmulAllToAll& op, PlanBuilder& plan) {
  const auto planner = [op](PlanBuilder& later, const RaggedTraffic& traffic) {
    const Tensor products = later.temporary({traffic.away_rows(), op.y.size(1)}, op.y.dtype());
    const OwnExperts experts(later, weight_of(op), traffic.own_slots());
    const Stage product = [&](Chunk chunk, Exchange& exchange) {
      for (const Share rows : traffic.window(chunk)) experts.multiply_window(activations_of(op), products, rows);
      traffic.homeward(exchange, products, op.y, chunk);
    };
    overlap(later, grouped_chunks(op, later, traffic), {product});
    fill_with_zeros(later, rows_of(op.y, {traffic.home_rows(), op.y.size(0)}));
  };
  with_ragged_traffic(plan, {*op.group, op.counts.size(0)}, plan.negotiation().gathered(*op.group), Way::homeward,
                      gather_counts(plan, *op.group, op.counts), planner);
}

}  // namespace frit::ops
