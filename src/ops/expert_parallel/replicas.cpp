// Spreading the load of an expert over its replicas.
#include "args/expert_parallel.hpp"
#include "args/ops/arange.hpp"
#include "args/ops/greater_equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/logical_and.hpp"
#include "args/ops/logical_not.hpp"
#include "args/ops/remainder.hpp"
#include "args/ops/sum.hpp"
#include "args/ops/take.hpp"
#include "args/ops/take_along_axis.hpp"
#include "args/ops/where.hpp"
#include "ops/experts/experts.hpp"
#include "ops/faults.hpp"
#include "ops/staging.hpp"

namespace frit::ops {

void infer(MoeUpdateExpert& op, const Check& check) {
  check_choices(check, {}, op.expert_ids, op.mask);
  check.rank(op.replicas, 2, "[experts, most replicas]");
  check_counts(op.replicas.size(0), 0);
  require(op.replicas.size(1) > 0, "replicas has shape {}, expected at least one for each expert", op.replicas.shape());
  check.shape(op.gates, op.expert_ids.shape(), "the shape of expert_ids");
  require(op.gates || !op.min_gate, "min_gate is given, so gates is required");
  check.output(op.ids, op.expert_ids.shape());
  check.output(op.active, op.expert_ids.shape());
}

void decompose(const MoeUpdateExpert& op, PlanBuilder& plan) {
  const Tensor counted = counted_choices(plan, op.expert_ids, choice_mask(op.mask, op.expert_ids), op.replicas.size(0));
  const Tensor choices = plan(Take{op.replicas, plan(Where{counted, op.expert_ids, Operand(0)}), 0});
  const Tensor how_many = plan(Sum{.x = plan(GreaterEqual{choices, Operand(0)}), .axis = Shape{2}, .keepdims = true});
  const int64_t rank = op.group->rank();
  const int64_t tokens = op.expert_ids.size(0);
  const Tensor turn = op.balance == "rank"
                          ? Operand(rank)
                          : plan(Arange{.start = rank, .stop = rank + tokens}).try_reshape({tokens, 1, 1});
  const Tensor chosen = plan(TakeAlongAxis{choices, plan(Remainder{turn, how_many})}).select(2, 0);
  report_unless_below(plan, plan(Where{counted, chosen, Operand(0)}), INT32_MAX, Fault::expert_id);
  copy_into(plan, plan(Where{counted, chosen, Operand(-1)}), op.ids);
  if (!op.min_gate) return copy_into(plan, counted, op.active);
  const Tensor is_small = plan(Less{widened(plan, op.gates), Operand(*op.min_gate)});
  plan(LogicalAnd{counted, plan(LogicalNot{is_small}), op.active});
}

}  // namespace frit::ops
