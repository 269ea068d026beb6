#include "args/statistics.hpp"

#include <cmath>

#include "args/elementwise.hpp"
#include "args/ops/scatter_add.hpp"
#include "args/ops/take.hpp"
#include "args/ops/zeros.hpp"
#include "args/sorting.hpp"
#include "ops/numbers.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

/// A matrix with a column for each result, which has that result's elements in ascending order.
Tensor sorted_columns(const Quantile& op, PlanBuilder& plan) {
  const unsigned reduced = op.x.checked_axes(op.axis);
  Shape axes;
  Shape matrix{1, 1};
  for (const int side : {0, 1}) {
    for (int axis = 0; axis < op.x.rank(); ++axis) {
      if (static_cast<int>(reduced >> axis & 1) != side) continue;
      axes.push_back(axis);
      matrix[side] *= op.x.size(axis);
    }
  }
  return plan(Sort{reshaped(plan, op.x.permute_dims(axes), matrix)}).matrix_transpose();
}

}  // namespace

void infer(Quantile& op, const Check& check) {
  if (const std::optional<Scalar> q = op.q.as_number()) {
    require(q->real() >= 0 && q->real() <= 1, "q is {}, expected 0 to 1", q->real());
  }
  const unsigned reduced = op.x.checked_axes(op.axis);
  Shape shape = op.q.shape();
  for (int axis = 0; axis < op.x.rank(); ++axis) {
    const bool is_kept = (reduced >> axis & 1) == 0;
    require(is_kept || op.x.size(axis) > 0, "x has shape {}: axis {} has no elements", op.x.shape(), axis);
    if (is_kept || op.keepdims) shape.push_back(is_kept ? op.x.size(axis) : 1);
  }
  check.output(op.y, shape, real_type(op.x.dtype()));
}

void decompose(const Quantile& op, PlanBuilder& plan) {
  const Tensor sorted = sorted_columns(op, plan);
  const int64_t last = sorted.size(0) - 1;
  const DType wide = working_type(op.y.dtype());
  const DType widest = plan.device().runtime().info().has_f64 ? DType::f64 : DType::f32;
  const Tensor q = reshaped(plan, stored_as(plan, op.q, widest), {op.q.elements(), 1});
  const Tensor position = plan(Multiply{q, Operand(last)});
  const auto rows_at = [&](const Tensor& whole) {
    const Tensor rows = plan(Clip{as_dtype(plan, whole.select(1, 0), DType::i64), Operand(0), Operand(last)});
    return Term(plan, as_dtype(plan, plan(Take{sorted, rows, 0}), wide));
  };
  const Tensor floor = plan(Floor{position});
  const Term below = rows_at(floor);
  const Term above = rows_at(plan(Ceil{position}));
  const Term share(plan, as_dtype(plan, plan(Subtract{position, floor}), wide));
  const Tensor result = (below * (share.with(1.0) - share) + above * share).tensor();
  plan(Where{plan(Equal{below.tensor(), above.tensor()}), below.tensor(), result, result});
  plan(Where{plan(Isnan{sorted.select(0, last)}), Operand(std::nan("")), result, result});
  plan(Where{plan(Equal{q, plan(Clip{q, Operand(0), Operand(1)})}), result, Operand(std::nan("")), result});
  copy_into(plan, result.try_reshape(op.y.shape()), op.y);
}

void infer(Bincount& op, const Check& check) {
  check.rank(op.x, 1, "a vector");
  check.shape(op.weights, op.x.shape(), "the shape of x");
  const int64_t least = op.x.elements() > 0 ? 1 : 0;
  require(op.length >= least, "length is {}, expected {} or more", op.length, least);
  check.output(op.y, {op.length}, op.weights ? sum_type(op.weights.dtype()) : DType::i64);
}

void decompose(const Bincount& op, PlanBuilder& plan) {
  plan(Zeros{.shape = op.y.shape(), .y = op.y});
  // As a u64, a negative integer does not count from the end.
  plan(ScatterAdd{op.y, as_dtype(plan, op.x, DType::u64), op.weights ? op.weights : Tensor::number(1), 0, op.y});
}

void infer(Histogram& op, const Check& check) {
  require(op.edges.rank() == 1 && op.edges.size(0) >= 2, "edges has shape {}, expected a vector of 2 or more",
          op.edges.shape());
  check.output(op.y, {op.edges.size(0) - 1});
}

void decompose(const Histogram& op, PlanBuilder& plan) {
  const int64_t bins = op.y.size(0);
  const Tensor sorted = plan(Sort{reshaped(plan, op.x, {op.x.elements()})});
  const Tensor starts = plan(Searchsorted{sorted, op.edges});
  plan(Searchsorted{.x1 = sorted, .x2 = op.edges.select(0, bins), .side = "right", .y = starts.select(0, bins)});
  plan(Subtract{starts.slice(0, 1, bins + 1), starts.slice(0, 0, bins), op.y});
}

}  // namespace frit::ops
