#include "ops/scatter/scatter.hpp"

#include "args/elementwise.hpp"
#include "args/movement.hpp"
#include "args/ops/argsort.hpp"
#include "ops/numbers.hpp"
#include "ops/scan.hpp"

namespace frit::ops {
namespace {

void check_scatter(auto& op, const Tensor& target, const Check& check) {
  const int axis = target.checked_axis(op.axis);
  op.axis = axis;
  check.rank(op.indices, target.rank(), fmt::format("the rank of {}", check.name_of(target)));
  const Shape shape = target.shape().with(axis, op.indices.size(axis));
  check.broadcasts(op.indices, shape);
  check.broadcasts(op.values, shape);
  require(target.size(axis) > 0 || shape.elements() == 0, "cannot write to the empty axis {} of shape {}", axis,
          target.shape());
  require_storable(op.values, target.dtype());
}

}  // namespace

Scatter Scatter::of(PlanBuilder& plan, const Tensor& target, const Tensor& indices, const Tensor& values, int64_t axis,
                    DType dtype) {
  const auto apart = [&](const Tensor& x, DType as) {
    return may_overlap(x, target) ? plan(Astype{x, as}) : stored_as(plan, x, as);
  };
  const auto along = static_cast<int>(axis);
  return {apart(indices, indices.dtype() == DType::u64 ? DType::u64 : DType::i64),
          apart(values, dtype).broadcast_to(target.shape().with(along, indices.size(along))), along,
          target.size(along)};
}

Tensor Scatter::sort(PlanBuilder& plan) {
  const Tensor from_start =
      indices.dtype() == DType::u64
          ? indices
          : plan(Where{plan(Less{indices, Operand(0)}), plan(Add{indices, Operand(extent)}), indices});
  const Tensor order = plan(Argsort{from_start, axis});
  indices = plan(TakeAlongAxis{indices, order, axis});
  values = plan(TakeAlongAxis{values, order, axis});
  return plan(TakeAlongAxis{from_start, order, axis});
}

void infer(PutAlongAxis& op, const Check& check) { check_scatter(op, op.target, check); }

void infer(ScatterAdd& op, const Check& check) {
  check_scatter(op, op.x, check);
  if (is_float(op.values.dtype()) && !is_float(op.x.dtype())) {
    fail(ErrorKind::type, "values are real numbers, which x of dtype {} cannot hold", op.x.dtype());
  }
  check.output(op.y, op.x.shape());
}

void start_sums(const ScatterAdd& op, PlanBuilder& plan) {
  const bool in_place = TensorAccess::storage(op.x) == TensorAccess::storage(op.y) &&
                        TensorAccess::offset(op.x) == TensorAccess::offset(op.y);
  if (!in_place) copy_into(plan, op.x, op.y);
}

/// After a running sum within each group of equal indices, the group's last value is its total, and that one stays.
void decompose(const ScatterAdd& op, PlanBuilder& plan) {
  start_sums(op, plan);
  Scatter scatter = Scatter::of(plan, op.y, op.indices, op.values, op.axis, working_type(op.y.dtype()));
  const Tensor keys = scatter.sort(plan);
  const Tensor& sums = scatter.values;
  plan_scan_steps(plan, scatter.axis, keys.size(scatter.axis), [&](Entries earlier, Entries later) {
    const Tensor joined = plan(Add{earlier.of(sums), later.of(sums)});
    plan(Where{plan(Equal{earlier.of(keys), later.of(keys)}), joined, later.of(sums), later.of(sums)});
  });
  plan(Add{plan(TakeAlongAxis{op.y, scatter.indices, op.axis}), sums, sums});
  plan(PutAlongAxis{op.y, scatter.indices, sums, op.axis});
}

}  // namespace frit::ops
