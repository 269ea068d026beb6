#include "ops/collectives/collectives.hpp"

#include "args/collectives.hpp"
#include "args/ops/add.hpp"
#include "args/ops/maximum.hpp"
#include "args/ops/minimum.hpp"
#include "args/ops/sum.hpp"
#include "ops/collectives/ragged.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

/// Below this, one round in which everyone sends everything beats two rounds that send less.
constexpr size_t kOneRoundBytes = 256 << 10;

std::vector<Share> even_shares(const Group& group, int64_t count) {
  std::vector<Share> shares(group.size());
  for (int rank = 0; rank < group.size(); ++rank) shares[rank] = share_of(count, group.size(), rank);
  return shares;
}

Tensor part_of(const Tensor& x, int axis, Share share) { return x.slice(axis, share.first, share.last); }

/// Sends each other rank what `for_peer` gives, and returns what the ranks have for this one.
std::vector<Tensor> trade(PlanBuilder& plan, Exchange& exchange, const Group& group, const auto& for_peer) {
  const Tensor own = for_peer(group.rank());
  std::vector<Tensor> terms(group.size(), own);
  for (int peer = 0; peer < group.size(); ++peer) {
    if (peer == group.rank()) continue;
    exchange.send(group, peer, for_peer(peer));
    exchange.receive(group, peer, terms[peer] = plan.temporary(own.shape(), own.dtype()));
  }
  return terms;
}

}  // namespace

std::string terms_of(const Tensor& x, std::optional<int> free_axis) {
  if (!x) return "none";
  std::string extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    extents += (axis > 0 ? ", " : "") + (axis == free_axis ? "any" : std::to_string(x.size(axis)));
  }
  return fmt::format("{} [{}]", x.dtype(), extents);
}

std::vector<Share> joined_shares(const std::vector<Negotiation::Numbers>& extents) {
  std::vector<Share> shares;
  for (const Negotiation::Numbers& each : extents) {
    const int64_t first = shares.empty() ? 0 : shares.back().last;
    require(each[0] <= INT64_MAX - first, "the ranks' extents add up to more than 2^63 - 1");
    shares.push_back({first, first + each[0]});
  }
  return shares;
}

void gather_shares(Exchange& exchange, const Group& group, const Tensor& x, const Tensor& y, int axis,
                   const std::vector<Share>& shares) {
  for (int peer = 0; peer < group.size(); ++peer) {
    exchange.send(group, peer, x);
    exchange.receive(group, peer, part_of(y, axis, shares[peer]));
  }
}

Tensor stack_ranks(PlanBuilder& plan, Exchange& exchange, const Group& group, const Tensor& x) {
  const Tensor own = x.expand_dims(0);
  Tensor all = plan.temporary(own.shape().with(0, group.size()), x.dtype());
  gather_shares(exchange, group, own, all, 0, even_shares(group, group.size()));
  return all;
}

std::vector<Tensor> scatter_shares(PlanBuilder& plan, Exchange& exchange, const Group& group, const Tensor& x,
                                   int axis) {
  return trade(plan, exchange, group,
               [&](int peer) { return part_of(x, axis, share_of(x.size(axis), group.size(), peer)); });
}

void fold(PlanBuilder& plan, const std::vector<Tensor>& terms, const Tensor& y, std::string_view op) {
  if (terms.size() == 1) return copy_into(plan, terms[0], y);
  const PlanBuilder::Scope scope(plan);
  // One addition rounds once in any dtype.
  const bool is_one_step = terms.size() == 2 && terms[0].dtype() == y.dtype() && terms[1].dtype() == y.dtype();
  const bool widens = op == "sum" && is_float(y.dtype()) && y.dtype() != DType::f64 && !is_one_step;
  const DType dtype = widens ? DType::f32 : y.dtype();
  const Tensor running = terms.size() > 2 || dtype != y.dtype() ? plan.temporary(y.shape(), dtype) : y;
  Tensor total = as_dtype(plan, terms[0], dtype);
  for (size_t i = 1; i < terms.size(); ++i) {
    const PlanBuilder::Scope step(plan);
    const Tensor term = as_dtype(plan, terms[i], dtype);
    const Tensor next = i + 1 == terms.size() && dtype == y.dtype() ? y : running;
    total = op == "sum"   ? plan(Add{total, term, next})
            : op == "max" ? plan(Maximum{total, term, next})
                          : plan(Minimum{total, term, next});
  }
  if (dtype != y.dtype()) copy_into(plan, total, y);
}

std::vector<Stage> all_reduce_stages(PlanBuilder& plan, const Group& group, std::function<Tensor(Share rows)> make,
                                     const Tensor& last_term, const Tensor& y, std::string_view op) {
  const bool is_one_round = group.size() <= 2 || y.bytes() <= kOneRoundBytes;
  const auto rows_in = [y](Chunk chunk) { return share_of(y.size(0), chunk.count, chunk.index); };
  const auto arrived = std::make_shared<std::map<int64_t, std::vector<Tensor>>>();
  const Stage spread = [=, &plan, make = std::move(make)](Chunk chunk, Exchange& exchange) {
    Tensor own = make(rows_in(chunk));
    (*arrived)[chunk.index] = is_one_round ? trade(plan, exchange, group, [&](int) { return own; })
                                           : scatter_shares(plan, exchange, group, own, 0);
  };
  const Stage finish = [=, &plan](Chunk chunk, Exchange& exchange) {
    const Tensor result = rows_of(y, rows_in(chunk));
    const Share mine = is_one_round ? Share{0, result.size(0)} : group.share(result.size(0));
    std::vector<Tensor>& terms = arrived->at(chunk.index);
    if (last_term) terms.push_back(rows_of(rows_of(last_term, rows_in(chunk)), mine));
    fold(plan, terms, rows_of(result, mine), op);
    if (!is_one_round)
      gather_shares(exchange, group, rows_of(result, mine), result, 0, even_shares(group, result.size(0)));
  };
  return {spread, finish};
}

ReshapedOutput::ReshapedOutput(PlanBuilder& plan, const Tensor& y, const Shape& shape) : Tensor(y.try_reshape(shape)) {
  if (*this) return;
  Tensor::operator=(plan.temporary(shape, y.dtype()));
  target_ = y;
}

void ReshapedOutput::commit(PlanBuilder& plan) const {
  if (target_) copy_into(plan, try_reshape(target_.shape()), target_);
}

void fill_with_zeros(PlanBuilder& plan, const Tensor& y) { copy_into(plan, Operand(0).broadcast_to(y.shape()), y); }

void infer(AllReduce& op, const Check& check) {
  agree(check, *op.group, "{} of {}", op.reduction, terms_of(op.x));
  check.output(op.y, op.x.shape());
}

void decompose(const AllReduce& op, PlanBuilder& plan) {
  const Tensor x = reshaped(plan, op.x, {op.x.elements()});
  const ReshapedOutput y(plan, op.y, x.shape());
  overlap(plan, 1,
          all_reduce_stages(
              plan, *op.group, [&](Share rows) { return rows_of(x, rows); }, {}, y, op.reduction));
  y.commit(plan);
}

void infer(ReduceScatter& op, const Check& check) {
  const int axis = op.x.checked_axis(op.axis);
  agree(check, *op.group, "{} of {} along axis {}", op.reduction, terms_of(op.x), axis);
  check.output(op.y, op.x.shape().with(axis, op.group->share(op.x.size(axis)).size()));
}

void decompose(const ReduceScatter& op, PlanBuilder& plan) {
  Exchange exchange(plan);
  const std::vector<Tensor> terms = scatter_shares(plan, exchange, *op.group, op.x, op.x.checked_axis(op.axis));
  exchange.complete();
  fold(plan, terms, op.y, op.reduction);
}

void infer(AllGather& op, const Check& check) {
  const int axis = op.x.checked_axis(op.axis);
  agree(check, *op.group, "{}", terms_of(op.x, axis));
  const auto& extents = check.negotiation().gather(*op.group, {op.x.size(axis)});
  check.output(op.y, op.x.shape().with(axis, joined_shares(extents).back().last));
}

void decompose(const AllGather& op, PlanBuilder& plan) {
  Exchange exchange(plan);
  gather_shares(exchange, *op.group, op.x, op.y, op.x.checked_axis(op.axis),
                joined_shares(plan.negotiation().gathered(*op.group)));
  exchange.complete();
}

void infer(AllToAll& op, const Check& check) {
  check.min_rank(op.x, 1, "[rows, ...]");
  require(op.x.size(0) % op.group->size() == 0, "x has {} rows, expected a multiple of the {} ranks", op.x.size(0),
          op.group->size());
  agree(check, *op.group, "{}", terms_of(op.x));
  check.output(op.y, op.x.shape());
}

void decompose(const AllToAll& op, PlanBuilder& plan) {
  Exchange exchange(plan);
  const std::vector<Share> blocks = even_shares(*op.group, op.x.size(0));
  for (int peer = 0; peer < op.group->size(); ++peer) {
    exchange.send(*op.group, peer, rows_of(op.x, blocks[peer]));
    exchange.receive(*op.group, peer, rows_of(op.y, blocks[peer]));
  }
  exchange.complete();
}

void infer(RaggedAllToAll& op, const Check& check) {
  check.min_rank(op.x, 1, "[rows, ...]");
  check.shape(op.counts, {op.group->size()}, "one for each rank");
  agree(check, *op.group, "{}", terms_of(op.x, 0));
  check.output(op.y, op.x.shape().with(0, room_for_rows(check, *op.group, op.x.size(0), op.max_rows)));
  check.output(op.received, op.counts.shape());
}

void decompose(const RaggedAllToAll& op, PlanBuilder& plan) {
  const Tensor counts = gather_counts(plan, *op.group, op.counts);
  copy_into(plan, counts.select(1, op.group->rank()), op.received);
  with_ragged_traffic(plan, Slots{*op.group, op.group->size()}, plan.negotiation().gathered(*op.group), Way::outward,
                      counts, [op](PlanBuilder& later, const RaggedTraffic& traffic) {
                        Exchange exchange(later);
                        traffic.outward(exchange, op.x, op.y);
                        exchange.start();
                        fill_with_zeros(later, rows_of(op.y, {traffic.away_rows(), op.y.size(0)}));
                        exchange.finish();
                      });
}

void infer(Broadcast& op, const Check& check) {
  require(op.root >= 0 && op.root < op.group->size(), "root is {}, expected 0 to {}", op.root, op.group->size() - 1);
  agree(check, *op.group, "{} from rank {}", terms_of(op.x), op.root);
  check.output(op.y, op.x.shape());
}

void decompose(const Broadcast& op, PlanBuilder& plan) {
  Exchange exchange(plan);
  for (int peer = 0; op.group->rank() == op.root && peer < op.group->size(); ++peer)
    exchange.send(*op.group, peer, op.x);
  exchange.receive(*op.group, static_cast<int>(op.root), op.y);
  exchange.complete();
}

void infer(Barrier& op, const Check& check) {
  if (op.timeout) require_timeout(*op.timeout);
  check.negotiation().timeout = op.timeout;
  agree(check, *op.group, "waiting");
  check.output(op.arrived, Shape{});
}

void decompose(const Barrier& op, PlanBuilder& plan) {
  const Tensor one = plan.temporary({}, DType::i32);
  copy_into(plan, Operand(1), one);
  Exchange exchange(plan);
  const Tensor ones = stack_ranks(plan, exchange, *op.group, one);
  exchange.complete();
  plan(Sum{.x = ones, .dtype = DType::i32, .y = op.arrived});
  plan.on_host([device = plan.device()](const Run&) { Stream::current(device).synchronize(); });
}

}  // namespace frit::ops
