// Tokens to their experts' ranks, and back.
//
// A route starts with the place of each choice among the rows that its rank sends, or -1. The rest is every rank's
// counts or, with a capacity, the place among the experts' rows of each row that came.
#include "args/expert_parallel.hpp"
#include "args/ops/abs.hpp"
#include "args/ops/add.hpp"
#include "args/ops/add_rms_norm.hpp"
#include "args/ops/all_to_all.hpp"
#include "args/ops/any.hpp"
#include "args/ops/arange.hpp"
#include "args/ops/concat.hpp"
#include "args/ops/cumulative_sum.hpp"
#include "args/ops/greater_equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/minimum.hpp"
#include "args/ops/round.hpp"
#include "args/ops/subtract.hpp"
#include "args/ops/take.hpp"
#include "args/ops/where.hpp"
#include "ops/collectives/collectives.hpp"
#include "ops/expert_parallel/ownership.hpp"
#include "ops/faults.hpp"
#include "ops/norm/norm.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

using Move = std::function<void(const Tensor& from, const Tensor& to)>;

/// Has `move` take rows from one tensor to the other, as they are or as i8 with their scales.
void carry(PlanBuilder& plan, const Tensor& from, const Tensor& to, bool quantize, const Move& move) {
  constexpr double kLargest = 127;
  if (!quantize || from.size(1) == 0) return move(from, to);
  const PlanBuilder::Scope scope(plan);
  const Term values(plan, from);
  const Term scales = values.with(plan(Abs{values.tensor()})).max({1}) / kLargest;
  const Tensor bytes = plan.temporary(to.shape(), DType::i8);
  const Tensor their_scales = plan.temporary({to.size(0), 1}, DType::f32);
  move(as_dtype(plan, plan(Round{(values / scales).tensor()}), DType::i8), bytes);
  move(scales.tensor(), their_scales);
  (Term(plan, bytes) * their_scales).into(to);
}

Move in_equal_blocks(PlanBuilder& plan, const Group& group) {
  return [&plan, group](const Tensor& from, const Tensor& to) { plan(AllToAll{from, group, to}); };
}

Move along(PlanBuilder& plan, const Traffic& traffic, Way way) {
  return [&plan, &traffic, way](const Tensor& from, const Tensor& to) {
    Exchange exchange(plan);
    if (way == Way::outward) {
      traffic.outward(exchange, from, to);
    } else {
      traffic.homeward(exchange, from, to);
    }
    exchange.complete();
  };
}

int64_t choices_per_token(const auto& op, const Tensor& each_choice) {
  return each_choice.size(1) + (op.shared_ranks > 0 ? 1 : 0);
}

/// The rows that a rank gets, with a capacity.
int64_t padded_rows(const auto& op) {
  require(*op.capacity >= 1 && *op.capacity <= INT32_MAX / op.group->size(), "capacity is {}, expected 1 to {}",
          *op.capacity, INT32_MAX / op.group->size());
  return *op.capacity * op.group->size();
}

std::string dispatch_terms(const auto& op, const Tensor& rows) {
  return fmt::format("{}, {} shared ranks, capacity {}{}", terms_of(rows, 0), op.shared_ranks,
                     op.capacity ? std::to_string(*op.capacity) : "none", op.quantize ? ", as i8" : "");
}

Tensor with_column(PlanBuilder& plan, const Tensor& x, const Tensor& column) {
  return plan(Concat{.arrays = {x, as_dtype(plan, column.broadcast_to({x.size(0), 1}), x.dtype())}, .axis = 1});
}

/// The tokens, sorted by slot. The shared expert is one more choice of each.
MoePermute sort_by_slot(PlanBuilder& plan, const MoeDispatch& op, const Slots& slots) {
  MoePermute sorted{.x = op.x, .expert_ids = op.expert_ids, .mask = op.mask, .experts = slots.count()};
  if (op.shared_ranks > 0) {
    const Tensor mask = choice_mask(op.mask, op.expert_ids);
    const Tensor is_active = mask ? plan(Any{.x = mask, .axis = Shape{1}, .keepdims = true}) : Operand(true);
    sorted.mask = with_column(plan, counted_choices(plan, op.expert_ids, mask, op.experts), is_active);
    sorted.expert_ids = with_column(plan, op.expert_ids, Operand(op.experts + op.group->rank() % op.shared_ranks));
  }
  plan.record(MoePermute::schema, &sorted);
  return sorted;
}

Tensor counting(PlanBuilder& plan, int64_t start, int64_t count, int64_t step = 1) {
  return plan(Arange{.start = start, .stop = start + count * step, .step = step, .dtype = DType::i32});
}

Tensor running_sums(PlanBuilder& plan, const Tensor& counts, bool from_zero) {
  return plan(CumulativeSum{.x = counts, .axis = 1, .dtype = DType::i32, .include_initial = from_zero});
}

/// `Slots::of(rank).first` for each rank and one more. It rises ever more slowly, so it is the least of three lines.
Tensor first_slots(PlanBuilder& plan, const Slots& slots) {
  const int64_t count = slots.group.size() + 1;
  const int64_t each = slots.dealt / slots.dealing_ranks();
  const Tensor dealt = plan(
      Minimum{counting(plan, 0, count, each + 1), counting(plan, slots.dealt % slots.dealing_ranks(), count, each)});
  return plan(Minimum{dealt, counting(plan, slots.dealt - slots.dealing_ranks(), count)});
}

/// Each rank's rows are padded to the capacity, so the messages have sizes that are known now.
void dispatch_padded(PlanBuilder& plan, const MoeDispatch& op, const Slots& slots, const MoePermute& sorted,
                     const Tensor& counts) {
  const int ranks = op.group->size();
  const int64_t capacity = *op.capacity;
  // [sender, owner]: where the owner's rows start among the sender's, and how many they are.
  const Tensor edges = plan(Take{running_sums(plan, counts, true), first_slots(plan, slots), 1});
  const Tensor sizes = plan(Subtract{edges.slice(1, 1, ranks + 1), edges.slice(1, 0, ranks)});
  report_unless_below(plan, sizes, capacity + 1, Fault::dispatch_overflow);
  const Tensor own_edges = edges.select(0, op.group->rank()).expand_dims(1);
  const Tensor own_sizes = sizes.select(0, op.group->rank()).expand_dims(1);
  const Tensor places = counting(plan, 0, capacity);
  const Tensor sources =
      plan(Where{plan(Less{places, own_sizes}), plan(Add{places, rows_of(own_edges, {0, ranks})}), Operand(-1)});
  const Tensor padded = plan(MoeUnpermute{sorted.rows, sources.try_reshape({ranks * capacity, 1})});
  const Tensor arrived = plan.temporary(padded.shape(), padded.dtype());
  carry(plan, padded, arrived, op.quantize, in_equal_blocks(plan, *op.group));

  // A row moves on by the padding of the ranks before its owner.
  const int64_t choices = sorted.route.elements();
  const Tensor route = sorted.route.try_reshape({choices});
  const Tensor is_past = plan(GreaterEqual{route, rows_of(own_edges, {1, ranks + 1})});
  const Tensor padding = plan(Where{is_past, plan(Subtract{Operand(capacity), own_sizes}), Operand(0)});
  plan(Add{route, plan(Sum{.x = padding, .axis = Shape{0}, .dtype = DType::i32}), rows_of(op.route, {0, choices})});

  // A row's expert is the number of own experts whose rows from that sender end before it.
  const Tensor ends = running_sums(plan, own_columns(slots, counts), false);
  const Tensor has_ended = plan(GreaterEqual{places.expand_dims(1), ends.expand_dims(1)});
  const Tensor ids =
      plan(Sum{.x = has_ended, .axis = Shape{2}, .dtype = DType::i32}).try_reshape({ranks * capacity, 1});
  const int64_t own = slots.mine().size();
  plan(MoePermute{arrived, ids, plan(Less{ids, Operand(own)}), own, op.rows, op.counts,
                  rows_of(op.route, {choices, op.route.size(0)}).expand_dims(1)});
}

/// The rule of both ways to combine. It gives the result's shape.
Shape check_combine(const Check& check, const auto& op) {
  check.rank(op.rows, 2, "[rows, width]");
  check.rank(op.gates, 2, "[tokens, k]");
  check.rank(op.route, 1, "what moe_dispatch gave");
  const int64_t choices = op.gates.size(0) * choices_per_token(op, op.gates);
  const int64_t rest = op.route.size(0) - choices;
  require(op.capacity ? rest == padded_rows(op) : rest > 0 && rest % op.group->size() == 0,
          "route has {} entries, which is not what moe_dispatch gives for gates {} with this capacity and these shared "
          "ranks",
          op.route.size(0), op.gates.shape());
  if (!op.capacity) checked_slots(*op.group, rest / op.group->size() - op.shared_ranks, op.shared_ranks);
  const Shape shape{op.gates.size(0), op.rows.size(1)};
  check.shape(op.shared, shape, "[tokens, width]");
  agree(check, *op.group, "{}, {} entries for the ranks", dispatch_terms(op, op.rows), rest);
  return shape;
}

}  // namespace

void infer(MoeDispatch& op, const Check& check) {
  check_choices(check, op.x, op.expert_ids, op.mask);
  const Slots slots = checked_slots(*op.group, op.experts, op.shared_ranks);
  require(!op.capacity || !op.max_rows, "max_rows and capacity are both given, expected at most one");
  const int64_t choices = op.x.size(0) * choices_per_token(op, op.expert_ids);
  agree(check, *op.group, "{}, {} experts", dispatch_terms(op, op.x), op.experts);
  const int64_t rows = op.capacity ? padded_rows(op) : room_for_rows(check, *op.group, choices, op.max_rows);
  check.output(op.rows, {rows, op.x.size(1)});
  check.output(op.counts, {slots.mine().size()});
  check.output(op.route, {choices + (op.capacity ? rows : op.group->size() * slots.count())});
}

void decompose(const MoeDispatch& op, PlanBuilder& plan) {
  const Slots slots{*op.group, op.experts, op.shared_ranks};
  const MoePermute sorted = sort_by_slot(plan, op, slots);
  const Tensor counts = gather_counts(plan, *op.group, sorted.counts);
  if (op.capacity) return dispatch_padded(plan, op, slots, sorted, counts);
  plan(Concat{.arrays = {sorted.route.try_reshape({sorted.route.elements()}), counts.try_reshape({counts.elements()})},
              .y = op.route});
  sum_own_counts(plan, slots, counts, op.counts);
  const auto planner = [op, rows = sorted.rows](PlanBuilder& later, const RaggedTraffic& traffic) {
    carry(later, rows_of(rows, {0, traffic.home_rows()}), rows_of(op.rows, {0, traffic.away_rows()}), op.quantize,
          along(later, traffic, Way::outward));
    fill_with_zeros(later, rows_of(op.rows, {traffic.away_rows(), op.rows.size(0)}));
  };
  with_ragged_traffic(plan, slots, plan.negotiation().gathered(*op.group), Way::outward, counts, planner);
}

void infer(MoeCombine& op, const Check& check) {
  check.output(op.y, check_combine(check, op));
  if (op.capacity) return;
  check.negotiation().gather(*op.group, {op.rows.size(0), op.gates.size(0) * choices_per_token(op, op.gates)});
}

void decompose(const MoeCombine& op, PlanBuilder& plan) {
  const Tensor gates = op.shared_ranks > 0 ? with_column(plan, op.gates, Operand(1)) : op.gates;
  const Tensor rest = rows_of(op.route, {gates.elements(), op.route.size(0)});
  const Tensor returned = plan.temporary({op.capacity ? rest.size(0) : gates.elements(), op.y.size(1)}, op.y.dtype());
  if (op.capacity) {
    carry(plan, plan(MoeUnpermute{op.rows, rest.expand_dims(1)}), returned, op.quantize,
          in_equal_blocks(plan, *op.group));
  } else {
    const Slots slots{*op.group, rest.size(0) / op.group->size() - op.shared_ranks, op.shared_ranks};
    const auto planner = [op, returned](PlanBuilder& later, const RaggedTraffic& traffic) {
      carry(later, rows_of(op.rows, {0, traffic.away_rows()}), rows_of(returned, {0, traffic.home_rows()}), op.quantize,
            along(later, traffic, Way::homeward));
      fill_with_zeros(later, rows_of(returned, {traffic.home_rows(), returned.size(0)}));
    };
    with_ragged_traffic(plan, slots, plan.negotiation().gathered(*op.group), Way::homeward, rest, planner);
  }
  plan(MoeUnpermute{returned, reshaped(plan, rows_of(op.route, {0, gates.elements()}), gates.shape()), gates, op.shared,
                    op.y});
}

void infer(MoeCombineAddRmsNorm& op, const Check& check) {
  const Shape shape = check_combine(check, op);
  check.shape(op.residual, shape, "[tokens, width]");
  check_norm(check, op.residual, op.norm_weight, op.eps);
  agree(check, *op.group, "eps {}", op.eps);
  check.output(op.y, shape);
  check.output(op.sum, shape);
}

void decompose(const MoeCombineAddRmsNorm& op, PlanBuilder& plan) {
  const Tensor combined =
      plan(MoeCombine{op.rows, op.route, op.gates, op.shared, op.capacity, op.shared_ranks, op.quantize, op.group});
  plan(AddRmsNorm{combined, op.residual, op.norm_weight, op.eps, op.y, op.sum});
}

}  // namespace frit::ops
