#include "ops/reduction/reduction.hpp"

#include <cmath>

#include "args/ops/abs.hpp"
#include "args/ops/multiply.hpp"
#include "args/ops/not_equal.hpp"
#include "args/ops/pow.hpp"
#include "ops/numbers.hpp"
#include "ops/scan.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

void reduce_to(DType dtype, auto& op, const Check& check, bool needs_elements = false) {
  const unsigned axes = reduced_axes(op);
  Shape shape;
  for (int axis = 0; axis < op.x.rank(); ++axis) {
    const bool reduced = (axes >> axis & 1) != 0;
    require(!needs_elements || !reduced || op.x.size(axis) > 0, "x has shape {}: axis {} has no elements", op.x.shape(),
            axis);
    if (!reduced || op.keepdims) shape.push_back(reduced ? 1 : op.x.size(axis));
  }
  check.output(op.y, shape, dtype);
}

DType total_type(const auto& op) { return op.dtype.value_or(sum_type(op.x.dtype())); }

void infer_total(auto& op, const Check& check) { reduce_to(total_type(op), op, check); }
void infer_statistic(auto& op, const Check& check) { reduce_to(real_type(op.x.dtype()), op, check); }
void infer_extreme(auto& op, const Check& check) { reduce_to(op.x.dtype(), op, check, true); }

void infer_running_total(auto& op, const Check& check) {
  require(op.axis || op.x.rank() == 1, "axis is required when x has shape {}", op.x.shape());
  const int axis = op.x.checked_axis(op.axis.value_or(0));
  op.axis = axis;
  check.output(op.y, op.x.shape().with(axis, op.x.size(axis) + (op.include_initial ? 1 : 0)), total_type(op));
}

}  // namespace

void infer(Sum& op, const Check& check) { infer_total(op, check); }
void infer(Nansum& op, const Check& check) { infer_total(op, check); }
void infer(Prod& op, const Check& check) { infer_total(op, check); }
void infer(Nanprod& op, const Check& check) { infer_total(op, check); }
void infer(Mean& op, const Check& check) { infer_statistic(op, check); }
void infer(Nanmean& op, const Check& check) { infer_statistic(op, check); }
void infer(Var& op, const Check& check) { infer_statistic(op, check); }
void infer(Nanvar& op, const Check& check) { infer_statistic(op, check); }
void infer(Std& op, const Check& check) { infer_statistic(op, check); }
void infer(Nanstd& op, const Check& check) { infer_statistic(op, check); }
void infer(Logsumexp& op, const Check& check) { infer_statistic(op, check); }
void infer(Max& op, const Check& check) { infer_extreme(op, check); }
void infer(Nanmax& op, const Check& check) { infer_extreme(op, check); }
void infer(Min& op, const Check& check) { infer_extreme(op, check); }
void infer(Nanmin& op, const Check& check) { infer_extreme(op, check); }
void infer(Argmax& op, const Check& check) { reduce_to(DType::i64, op, check, true); }
void infer(Argmin& op, const Check& check) { reduce_to(DType::i64, op, check, true); }
void infer(Any& op, const Check& check) { reduce_to(DType::boolean, op, check); }
void infer(All& op, const Check& check) { reduce_to(DType::boolean, op, check); }

void infer(VectorNorm& op, const Check& check) {
  require(!std::isnan(op.ord), "ord is nan");
  reduce_to(real_type(op.x.dtype()), op, check, std::isinf(op.ord) && op.ord < 0);
}

void decompose(const VectorNorm& op, PlanBuilder& plan) {
  const DType wide = result_type(op.y.dtype(), DType::f32);
  const Tensor sizes = plan(Abs{as_dtype(plan, op.x, wide)});
  const auto total = [&](const Tensor& x) { return plan(Sum{x, op.axis, wide, op.keepdims}); };
  if (op.ord == 0) return copy_into(plan, total(plan(NotEqual{sizes, Operand(0)})), op.y);
  if (!std::isinf(op.ord) || sizes.elements() == 0) {
    const double power = std::isinf(op.ord) ? 1 : op.ord;
    return copy_into(plan, plan(Pow{total(plan(Pow{sizes, Operand(power), sizes})), Operand(1 / power)}), op.y);
  }
  copy_into(plan, op.ord > 0 ? plan(Max{sizes, op.axis, op.keepdims}) : plan(Min{sizes, op.axis, op.keepdims}), op.y);
}

void infer(CountNonzero& op, const Check& check) { reduce_to(DType::i64, op, check); }

void decompose(const CountNonzero& op, PlanBuilder& plan) {
  plan(Sum{.x = as_dtype(plan, op.x, DType::boolean), .axis = op.axis, .keepdims = op.keepdims, .y = op.y});
}

void infer(CumulativeSum& op, const Check& check) { infer_running_total(op, check); }
void infer(CumulativeProd& op, const Check& check) { infer_running_total(op, check); }

void decompose(const CumulativeProd& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(*op.axis);
  const int64_t initial = op.include_initial ? 1 : 0;
  const Tensor first = op.y.slice(axis, 0, initial);
  copy_into(plan, Operand(1).broadcast_to(first.shape()), first);
  const Tensor products = plan(Astype{as_dtype(plan, op.x, op.y.dtype()), working_type(op.y.dtype())});
  plan_scan_steps(plan, axis, op.x.size(axis), [&](Entries earlier, Entries later) {
    plan(Multiply{earlier.of(products), later.of(products), later.of(products)});
  });
  copy_into(plan, products, op.y.slice(axis, initial, op.y.size(axis)));
}

}  // namespace frit::ops
