#include "ops/experts/experts.hpp"

#include "args/ops/add.hpp"
#include "args/ops/arange.hpp"
#include "args/ops/argsort.hpp"
#include "args/ops/cumulative_sum.hpp"
#include "args/ops/embedding.hpp"
#include "args/ops/equal.hpp"
#include "args/ops/floor_divide.hpp"
#include "args/ops/full.hpp"
#include "args/ops/greater_equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/linear.hpp"
#include "args/ops/logical_and.hpp"
#include "args/ops/multiply.hpp"
#include "args/ops/not_equal.hpp"
#include "args/ops/softmax.hpp"
#include "args/ops/sort.hpp"
#include "args/ops/sum.hpp"
#include "args/ops/take.hpp"
#include "args/ops/take_along_axis.hpp"
#include "args/ops/top_k.hpp"
#include "args/ops/where.hpp"
#include "ops/faults.hpp"
#include "ops/layer/layer.hpp"
#include "ops/norm/norm.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

constexpr int64_t kMaxExperts = 1 << 16;

Tensor filled(PlanBuilder& plan, const Shape& shape, double value) {
  Tensor tensor = plan.temporary(shape, DType::f32);
  copy_into(plan, Operand(value).broadcast_to(shape), tensor);
  return tensor;
}

Tensor is_below(PlanBuilder& plan, const Tensor& indices, int64_t count) {
  return plan(LogicalAnd{plan(GreaterEqual{indices, Operand(0)}), plan(Less{indices, Operand(count)})});
}

Tensor weight_of(const GroupedMatmul& op, int64_t expert) {
  const int64_t outputs = op.y.size(1);
  return op.weight.rank() == 3 ? op.weight.select(0, expert)
                               : op.weight.slice(0, expert * outputs, (expert + 1) * outputs);
}

/// It gives the outputs of each expert.
int64_t check_expert_weight(const Check& check, const Tensor& weight, int64_t experts, int64_t inputs) {
  const bool is_matrix = weight.rank() == 2;
  check.rank(weight, is_matrix ? 2 : 3, "[experts, outputs, inputs]");
  const int64_t outputs = is_matrix ? weight.size(0) / experts : weight.size(1);
  check.shape(weight, is_matrix ? Shape{experts * outputs, inputs} : Shape{experts, outputs, inputs},
              "a matrix for each expert, with rows as long as its input");
  require(!weight.is_packed() || outputs % kPanelRows == 0,
          "weight is packed, but an expert has {} outputs, expected a multiple of {}", outputs, kPanelRows);
  return outputs;
}

/// The places of the `k` largest values of each row, best first.
Tensor best_of(PlanBuilder& plan, const Tensor& x, int64_t k) {
  Tensor places = plan.temporary(x.shape().with(-1, k), DType::i64);
  plan(TopK{.x = x, .k = k, .indices = places});
  return places;
}

/// For `ranks` [tokens, experts]: the experts of each token's best groups, in rising order.
Tensor experts_of_best_groups(PlanBuilder& plan, const MoeRoute& op, const Tensor& ranks) {
  const int64_t tokens = ranks.size(0);
  const int64_t size = ranks.size(1) / op.groups;
  const Tensor pairs = plan(TopK{.x = reshaped(plan, ranks, {tokens, op.groups, size}), .k = 2});
  const Tensor groups = plan(Sort{best_of(plan, plan(Add{pairs.select(2, 0), pairs.select(2, 1)}), op.top_groups)});
  const Tensor experts = plan(Add{plan(Multiply{groups.expand_dims(2), Operand(size)}), plan(Arange{.start = size})});
  return reshaped(plan, experts, {tokens, op.top_groups * size});
}

Tensor chosen_experts(PlanBuilder& plan, const MoeRoute& op, const Tensor& logits, const Term& scores) {
  const Tensor ranks = op.bias ? (scores + op.bias).tensor() : limits_groups(op) ? scores.tensor() : logits;
  if (!limits_groups(op)) return best_of(plan, ranks, op.k);
  const Tensor rows = reshaped(plan, ranks, row_shape(ranks));
  const Tensor allowed = experts_of_best_groups(plan, op, rows);
  const Tensor places = best_of(plan, plan(TakeAlongAxis{rows, allowed}), op.k);
  return reshaped(plan, plan(TakeAlongAxis{allowed, places}), op.gates.shape());
}

}  // namespace

void check_counts(int64_t experts, int64_t rows) {
  require(experts >= 1 && experts <= kMaxExperts, "there are {} experts, expected 1 to {}", experts, kMaxExperts);
  require(rows <= INT32_MAX, "there are {} rows, above the limit of 2^31 - 1", rows);
}

void check_choices(const Check& check, const Tensor& x, const Tensor& expert_ids, const Tensor& mask) {
  check.rank(x, 2, "[tokens, width]");
  check.rank(expert_ids, 2, "[tokens, k]");
  if (x) check.shape(expert_ids, expert_ids.shape().with(0, x.size(0)), "one row for each token");
  check.shape(mask, mask.rank() == 1 ? Shape{expert_ids.size(0)} : expert_ids.shape(), "[tokens] or [tokens, k]");
}

Tensor choice_mask(const Tensor& mask, const Tensor& expert_ids) {
  return mask.rank() == 1 ? mask.expand_dims(1).broadcast_to(expert_ids.shape()) : mask;
}

Tensor counted_choices(PlanBuilder& plan, const Tensor& expert_ids, const Tensor& mask, int64_t experts) {
  report_unless_below(plan, mask ? plan(Where{mask, expert_ids, Operand(0)}) : expert_ids, experts, Fault::expert_id);
  const Tensor in_range = is_below(plan, expert_ids, experts);
  return mask ? plan(LogicalAnd{in_range, mask}) : in_range;
}

void infer(MoeRoute& op, const Check& check) {
  check.min_rank(op.logits, 1, "[..., experts]");
  const int64_t experts = op.logits.size(-1);
  check_counts(experts, 0);
  require(op.k >= 1 && op.k <= experts, "k is {}, expected 1 to the {} experts", op.k, experts);
  for (const Tensor* each : {&op.bias, &op.expert_scale}) check.shape(*each, {experts}, "one for each expert");
  require(op.groups >= 1 && experts % op.groups == 0, "groups is {}, expected a divisor of the {} experts", op.groups,
          experts);
  require(op.top_groups >= 1 && op.top_groups <= op.groups, "top_groups is {}, expected 1 to the {} groups",
          op.top_groups, op.groups);
  const int64_t size = experts / op.groups;
  require(size >= 2 || !limits_groups(op), "a group has 1 expert, but is ranked by its best 2");
  require(op.k <= op.top_groups * size, "k is {}, but the top groups have only {} experts", op.k, op.top_groups * size);
  check.output(op.gates, op.logits.shape().with(-1, op.k));
  check.output(op.expert_ids, op.gates.shape());
}

void decompose(const MoeRoute& op, PlanBuilder& plan) {
  const Term logits(plan, op.logits);
  const Term scores = op.scoring == "softmax" ? logits.with(plan(Softmax{logits.tensor()})) : sigmoid(logits);
  const Tensor chosen = chosen_experts(plan, op, logits.tensor(), scores);
  Term gates(plan, plan(TakeAlongAxis{scores.tensor(), chosen}));
  if (op.renormalize) gates = gates / gates.sum({-1});
  if (op.expert_scale) gates = gates * plan(Take{.x = op.expert_scale, .indices = chosen});
  (gates * op.scale).into(op.gates);
  copy_into(plan, chosen, op.expert_ids);
}

void infer(MoePermute& op, const Check& check) {
  check_choices(check, op.x, op.expert_ids, op.mask);
  check_counts(op.experts, op.expert_ids.elements());
  check.output(op.rows, {op.expert_ids.elements(), op.x.size(1)});
  check.output(op.counts, {op.experts});
  check.output(op.route, op.expert_ids.shape());
}

void decompose(const MoePermute& op, PlanBuilder& plan) {
  const int64_t choices = op.expert_ids.elements();
  const Tensor counted = counted_choices(plan, op.expert_ids, choice_mask(op.mask, op.expert_ids), op.experts);
  // The choices that do not count sort after all experts.
  const Tensor keys = plan(Where{counted, op.expert_ids, Operand(op.experts)}).try_reshape({choices});
  const Tensor order = plan(Argsort{keys});
  copy_into(plan, plan(Where{counted, plan(Argsort{order}).try_reshape(counted.shape()), Operand(-1)}), op.route);
  const Tensor matches = plan(Equal{plan(Arange{.start = op.experts}).expand_dims(1), keys});
  plan(Sum{.x = matches, .axis = Shape{1}, .dtype = DType::i32, .y = op.counts});
  if (choices == 0) return;
  const Tensor is_used = plan(Take{.x = counted.try_reshape({choices}), .indices = order});
  const Tensor tokens = plan(Where{is_used, plan(FloorDivide{order, Operand(op.expert_ids.size(1))}), Operand(-1)});
  plan(MoeUnpermute{.rows = op.x, .route = tokens.expand_dims(1), .y = op.rows});
}

void infer(MoeUnpermute& op, const Check& check) {
  check.rank(op.rows, 2, "[rows, width]");
  check.rank(op.route, 2, "[tokens, k]");
  check.shape(op.gates, op.route.shape(), "the shape of route");
  const Shape shape{op.route.size(0), op.rows.size(1)};
  check.shape(op.shared, shape, "[tokens, width]");
  check.output(op.y, shape);
}

void decompose(const MoeUnpermute& op, PlanBuilder& plan) {
  Term total(plan, op.shared ? op.shared : filled(plan, op.y.shape(), 0));
  if (op.rows.size(0) == 0) return total.into(op.y);
  const Tensor asked = plan(Where{plan(NotEqual{op.route, Operand(-1)}), op.route, Operand(0)});
  report_unless_below(plan, asked, op.rows.size(0), Fault::expert_row);
  const Tensor counted = is_below(plan, op.route, op.rows.size(0));
  Term terms(plan, plan(Embedding{plan(Where{counted, op.route, Operand(0)}), op.rows, DType::f32}));
  if (op.gates) terms = terms * op.gates.expand_dims(2);
  (total + where(terms.with(counted.expand_dims(2)), terms, 0).sum({1}).tensor().select(1, 0)).into(op.y);
}

void infer(GroupedMatmul& op, const Check& check) {
  check.rank(op.x, 2, "[rows, inputs]");
  check.rank(op.counts, 1, "[experts]");
  const int64_t experts = op.counts.size(0);
  check_counts(experts, op.x.size(0));
  const int64_t outputs = check_expert_weight(check, op.weight, experts, op.x.size(1));
  check.shape(op.bias, {experts, outputs}, "[experts, outputs]");
  check.output(op.y, {op.x.size(0), outputs});
}

/// The counts are not known while planning, so every expert meets every row, and the later ones are chosen first.
void decompose(const GroupedMatmul& op, PlanBuilder& plan) {
  const int64_t rows = op.x.size(0);
  const Tensor ends = plan(CumulativeSum{.x = op.counts, .axis = 0});
  report_unless_below(plan, ends, rows + 1, Fault::expert_count);
  report_unless_below(plan, op.counts, rows + 1, Fault::expert_count);
  const Tensor x = widened(plan, op.x);
  const Tensor bias = widened(plan, op.bias);
  const Tensor places = plan(Arange{.start = rows}).expand_dims(1);
  const Tensor y = filled(plan, op.y.shape(), 0);
  for (int64_t expert = op.counts.size(0) - 1; expert >= 0; --expert) {
    const PlanBuilder::Scope scope(plan);
    const Tensor product = plan(Linear{x, weight_of(op, expert), bias ? bias.select(0, expert) : bias, op.precision});
    plan(Where{plan(Less{places, ends.select(0, expert)}), product, y, y});
  }
  copy_into(plan, y, op.y);
}

void infer(HeadLinear& op, const Check& check) {
  check.rank(op.x, 3, "[tokens, heads, inputs]");
  check_counts(op.x.size(1), op.x.size(0) * op.x.size(1));
  check.output(op.y, op.x.shape().with(2, check_expert_weight(check, op.weight, op.x.size(1), op.x.size(2))));
}

void decompose(const HeadLinear& op, PlanBuilder& plan) {
  const Tensor by_head = op.y.swap_axes(0, 1);
  const Tensor counts = plan(Full{.shape = {op.x.size(1)}, .fill_value = op.x.size(0), .dtype = DType::i32});
  const Tensor rows = reshaped(plan, op.x.swap_axes(0, 1), row_shape(op.x));
  copy_into(plan, plan(GroupedMatmul{rows, op.weight, counts, {}, op.precision}).try_reshape(by_head.shape()), by_head);
}

int64_t expert_count(const MoeExperts& op) {
  return op.down_weight.size(0) / (op.down_weight.rank() == 2 ? std::max<int64_t>(op.x.size(1), 1) : 1);
}

void infer(MoeExperts& op, const Check& check) {
  check_choices(check, op.x, op.expert_ids, {});
  check_norm(check, op.x, op.norm_weight, op.eps);
  check.shape(op.gates, op.expert_ids.shape(), "the shape of expert_ids");
  check.shape(op.residual, op.x.shape(), "the shape of x");
  check.min_rank(op.down_weight, 2, "[experts, width, hidden]");
  require(op.limit > 0, "limit is {}, expected a positive number", op.limit);
  const int64_t experts = expert_count(op);
  check_counts(experts, op.expert_ids.elements());
  const int64_t hidden = check_expert_weight(check, op.gate_weight, experts, op.x.size(1));
  require(check_expert_weight(check, op.up_weight, experts, op.x.size(1)) == hidden,
          "up_weight and gate_weight differ in their outputs");
  require(check_expert_weight(check, op.down_weight, experts, hidden) == op.x.size(1),
          "down_weight does not give rows as long as those of x");
  for (const Tensor* each : {&op.gate_bias, &op.up_bias}) check.shape(*each, {experts, hidden}, "[experts, hidden]");
  check.shape(op.down_bias, {experts, op.x.size(1)}, "[experts, width]");
  check.output(op.y, op.x.shape());
}

MoePermute permuted_input(PlanBuilder& plan, const MoeExperts& op) {
  const int64_t experts = expert_count(op);
  MoePermute permuted{.x = op.norm_weight ? normalised_input(plan, op.x, op.norm_weight, op.eps) : widened(plan, op.x),
                      .expert_ids = op.expert_ids,
                      .experts = experts,
                      .rows = plan.temporary({op.expert_ids.elements(), op.x.size(1)}, DType::f32),
                      .counts = plan.temporary({experts}, DType::i32),
                      .route = plan.temporary(op.expert_ids.shape(), DType::i32)};
  plan(permuted);
  return permuted;
}

void combine_experts(PlanBuilder& plan, const MoeExperts& op, const Tensor& products, const Tensor& route) {
  const bool is_direct = op.y.dtype() == DType::f32;
  const Tensor sums =
      plan(MoeUnpermute{products, route, op.gates, widened(plan, op.residual), is_direct ? op.y : Tensor()});
  if (!is_direct) copy_into(plan, sums, op.y);
}

void decompose(const MoeExperts& op, PlanBuilder& plan) {
  const MoePermute permuted = permuted_input(plan, op);
  const auto product = [&](const Tensor& rows, const Tensor& weight, const Tensor& bias) {
    return plan(GroupedMatmul{rows, weight, permuted.counts, widened(plan, bias), op.precision});
  };
  const Tensor hidden = product(permuted.rows, op.gate_weight, op.gate_bias);
  gated_activation(plan, op.activation, op.limit, hidden, product(permuted.rows, op.up_weight, op.up_bias), hidden);
  combine_experts(plan, op, product(hidden, op.down_weight, op.down_bias), permuted.route);
}

}  // namespace frit::ops
