#include "kernels/array/reduction.hpp"

#include "args/creation.hpp"
#include "args/elementwise.hpp"
#include "kernels/array/chain.hpp"
#include "ops/reduction/reduction.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

/// A line shorter than this leaves most of a batch empty.
constexpr int64_t kShortLine = 12;

/// `x` in the dtype asked for, unless that holds its values anyway.
Tensor summands(PlanBuilder& plan, const Tensor& x, DType dtype) {
  return result_type(x.dtype(), dtype) == dtype ? x : ops::as_dtype(plan, x, dtype);
}

DType lane_for(const Formula& formula, DType x, DType y, int64_t length) {
  const bool tests = formula.term == Term::nonzero || formula.term == Term::zero;
  const bool counts = formula.fold == Fold::largest || (tests && !is_float(y));
  const bool wide = info(x).bytes == 8 || (counts && length >= INT32_MAX);
  if (is_float(counts ? x : y)) return wide || y == DType::f64 ? DType::f64 : DType::f32;
  if (counts) return wide || (x == DType::u32 && !tests) ? DType::i64 : DType::i32;
  const int bits = x == DType::boolean ? 0 : 8 * info(x).bytes;
  return formula.fold == Fold::total && bits < 31 && length <= INT32_MAX >> bits ? DType::i32 : DType::i64;
}

/// The view of `x` that has only the chosen axes.
Tensor only_axes(const Tensor& x, unsigned axes) {
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    shape.push_back(x.size(axis));
    strides.push_back(x.byte_strides()[axis]);
  }
  return TensorAccess::restrided(x, shape, strides);
}

/// Lets any and all take four bytes at a time, where the bytes are dense and aligned.
void test_in_words(Reduction& reduction) {
  const bool by_columns = reduction.by_columns;
  Walk& dense = by_columns ? reduction.kept : reduction.along;
  uintptr_t bits = ops::address_bits(reduction.x) | dense.sizes[0] | stride_bits(dense, 0, 1) |
                   stride_bits(by_columns ? reduction.along : reduction.kept, 0, 0);
  if (by_columns) bits |= ops::address_bits(reduction.y) | stride_bits(dense, 1, 1);
  if (bits % 4 != 0 || dense.byte_strides[0][0] != 1 || (by_columns && dense.byte_strides[1][0] != 1)) return;
  dense.sizes[0] /= 4;
  for (auto& strides : dense.byte_strides) strides[0] *= 4;
  const bool all = reduction.formula.finish == Finish::is_zero;
  reduction.formula = {.fold = Fold::either,
                       .finish = all && !by_columns ? Finish::is_zero : Finish::plain,
                       .term = Term::nonzero_bytes,
                       .flip = all ? 0x01010101 : 0,
                       .lane = DType::i32,
                       .result = DType::i32};
  reduction.x_dtype = DType::i32;
  if (by_columns) reduction.y_dtype = DType::i32;
}

Reduction describe(Formula formula, const Tensor& x, unsigned axes, const Tensor& y, bool keepdims) {
  const Tensor elements = only_axes(x, axes);
  const bool gives_index = formula.finish == Finish::index;
  const Walk kept = Walk::in_memory_order({only_axes(x, ~axes), keepdims ? only_axes(y, ~axes) : y});
  const Walk along = gives_index ? Walk::over(elements) : Walk::in_memory_order(elements);
  formula.result = formula.lane = lane_for(formula, x.dtype(), y.dtype(), along.elements());
  if (gives_index) formula.result = info(formula.lane).bytes == 4 ? DType::i32 : DType::i64;
  if (formula.fold == Fold::largest && x.dtype() == DType::u64 && is_integer(formula.lane)) formula.flip ^= INT64_MIN;
  if (formula.flip != 0) formula.term = Term::flipped;
  formula.skips_nan = formula.skips_nan && is_float(x.dtype());
  const bool closer = kept.byte_strides[0][0] != 0 && kept.byte_strides[0][0] < std::abs(along.byte_strides[0][0]);
  Reduction reduction{formula,   x,    y,     x.dtype(),
                      y.dtype(), kept, along, kept.sizes[0] > 1 && (closer || along.sizes[0] < kShortLine)};
  if (formula.fold == Fold::total && y.dtype() == DType::boolean && info(x.dtype()).bytes == 1)
    test_in_words(reduction);
  return reduction;
}

/// False for an order that only the decomposition serves.
bool choose_norm(const ops::VectorNorm& op, Formula& formula) {
  if (op.ord == 0) formula = {Fold::total, Finish::plain, Term::nonzero};
  if (op.ord == 1) formula = {Fold::total, Finish::plain, Term::magnitude};
  if (op.ord == 2) formula = {Fold::total, Finish::root, Term::square};
  if (op.ord == HUGE_VAL) formula = {Fold::largest, Finish::plain, Term::magnitude};
  return formula.term != Term::plain && is_float(op.x.dtype()) && op.x.elements() > 0;
}

template <class Op>
void enter(KernelTable& table, ReductionPlanner planner, Formula declared) {
  enter_kernel<Op>(table, kElements, [=](const Op& op, PlanBuilder& plan) {
    Formula formula = declared;
    Tensor x = op.x;
    if constexpr (requires { op.correction; }) formula.correction = op.correction;
    if constexpr (std::is_same_v<Op, ops::Nanprod>) {
      // As an integer, NaN would be 0.
      if (!is_float(op.y.dtype()) && is_float(x.dtype())) x = plan(ops::Where{plan(ops::Isnan{x}), Operand(1), x});
    }
    if constexpr (requires { op.dtype; }) x = op.dtype ? summands(plan, x, *op.dtype) : x;
    if constexpr (requires { op.ord; }) {
      if (!choose_norm(op, formula)) return false;
    }
    const Reduction reduction = describe(formula, x, ops::reduced_axes(op), op.y, op.keepdims);
    if (describes_steps()) describe_reduction(reduction, planner, plan);
    planner(reduction, plan);
    return true;
  });
}

template <class Op, class SkippingNan>
void enter_both(KernelTable& table, ReductionPlanner planner, Formula formula) {
  enter<Op>(table, planner, formula);
  formula.skips_nan = true;
  enter<SkippingNan>(table, planner, formula);
}

}  // namespace

ReductionRegistration::ReductionRegistration(KernelTable& table, ReductionPlanner planner) {
  enter_both<ops::Sum, ops::Nansum>(table, planner, {Fold::total});
  enter_both<ops::Mean, ops::Nanmean>(table, planner, {Fold::total, Finish::mean});
  enter_both<ops::Prod, ops::Nanprod>(table, planner, {Fold::product});
  enter_both<ops::Var, ops::Nanvar>(table, planner, {Fold::moments});
  enter_both<ops::Std, ops::Nanstd>(table, planner, {Fold::moments, Finish::root});
  enter_both<ops::Max, ops::Nanmax>(table, planner, {Fold::largest});
  enter_both<ops::Min, ops::Nanmin>(table, planner, {.fold = Fold::largest, .flip = -1});
  enter<ops::Argmax>(table, planner, {Fold::largest, Finish::index});
  enter<ops::Argmin>(table, planner, {.fold = Fold::largest, .finish = Finish::index, .flip = -1});
  enter<ops::Any>(table, planner, {Fold::total, Finish::plain, Term::nonzero});
  enter<ops::All>(table, planner, {Fold::total, Finish::is_zero, Term::zero});
  enter<ops::Logsumexp>(table, planner, {Fold::exponentials});
  enter<ops::VectorNorm>(table, planner, {Fold::total});
}

Scan prepare_scan(const ops::CumulativeSum& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(*op.axis);
  const DType dtype = op.y.dtype();
  const Tensor x = ops::reshaped(plan, op.dtype ? summands(plan, op.x, dtype) : op.x, ops::around(op.x, axis));
  const Tensor y = ops::output_reshaped(plan, op.y, ops::around(op.y, axis));
  const int64_t initial = op.include_initial ? 1 : 0;
  plan(ops::Zeros{.shape = y.shape().with(1, initial), .y = y.slice(1, 0, initial)});
  return {x, y.slice(1, initial, y.size(1)), is_float(dtype) ? result_type(dtype, DType::f32) : DType::i64};
}

Tensor plan_carries(const Scan& scan, int64_t parts, int64_t part_length, PlanBuilder& plan) {
  const Tensor whole_parts = scan.x.slice(1, 0, (parts - 1) * part_length)
                                 .try_reshape({scan.x.size(0), parts - 1, part_length, scan.x.size(2)});
  const std::optional<DType> dtype = is_float(scan.lane) ? std::optional(scan.lane) : std::nullopt;
  return plan(
      ops::CumulativeSum{.x = plan(ops::Sum{whole_parts, Shape{2}, dtype}), .axis = 1, .include_initial = true});
}

}  // namespace frit::kernels
