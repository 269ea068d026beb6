#include "args/creation.hpp"

#include <cfloat>
#include <cmath>
#include <utility>

#include "args/ops/greater_equal.hpp"
#include "args/ops/less_equal.hpp"
#include "args/ops/where.hpp"
#include "core/integers.hpp"
#include "core/tensor/promotion.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

/// A boolean matrix: whether `Compare` holds between the number of each element's diagonal and `k`. It is a view of a
/// vector that has one entry for each diagonal.
template <class Compare>
Tensor compare_diagonals(PlanBuilder& plan, int64_t rows, int64_t columns, int64_t k) {
  const Tensor diagonals = plan(Compare{plan(Arange{.start = 1 - rows, .stop = columns}), Operand(k)});
  return TensorAccess::restrided(diagonals.select(0, rows - 1), {rows, columns}, {-1, 1});
}

void infer_triangle(auto& op, const Check& check) {
  check.min_rank(op.x, 2, "[..., rows, columns]");
  check.output(op.y, op.x.shape());
}

template <class Compare>
void keep_diagonals(const auto& op, PlanBuilder& plan) {
  plan(Where{compare_diagonals<Compare>(plan, op.x.size(-2), op.x.size(-1), op.k), op.x, Operand(false), op.y});
}

void fill(PlanBuilder& plan, Scalar value, const Tensor& y) {
  copy_into(plan, Operand(value).broadcast_to(y.shape()), y);
}

/// A view. A positive `k` is above the main diagonal.
Tensor diagonal_of(const Tensor& matrix, int64_t k) {
  k = std::clamp(k, -matrix.size(0), matrix.size(1));
  const Tensor corner = k < 0 ? matrix.slice(0, -k, matrix.size(0)) : matrix.slice(1, k, matrix.size(1));
  const Shape& strides = corner.byte_strides();
  return TensorAccess::restrided(corner, {std::min(corner.size(0), corner.size(1))}, {strides[0] + strides[1]});
}

}  // namespace

void infer(Full& op, const Check& check) {
  check.output(op.y, op.shape, op.dtype, op.fill_value.dtype());
  if (!op.fill_value.is_real() && is_integer(op.y.dtype())) require_fit(op.fill_value, op.y.dtype());
}

void decompose(const Full& op, PlanBuilder& plan) { fill(plan, op.fill_value, op.y); }

void infer(Zeros& op, const Check& check) { check.output(op.y, op.shape, op.dtype, DType::f32); }
void decompose(const Zeros& op, PlanBuilder& plan) { fill(plan, 0, op.y); }

void infer(Ones& op, const Check& check) { check.output(op.y, op.shape, op.dtype, DType::f32); }
void decompose(const Ones& op, PlanBuilder& plan) { fill(plan, 1, op.y); }

void infer(Eye& op, const Check& check) {
  check.output(op.y, {op.n_rows, op.n_cols.value_or(op.n_rows)}, op.dtype, DType::f32);
}

void decompose(const Eye& op, PlanBuilder& plan) {
  fill(plan, 0, op.y);
  fill(plan, 1, diagonal_of(op.y, op.k));
}

void infer(Tril& op, const Check& check) { infer_triangle(op, check); }
void decompose(const Tril& op, PlanBuilder& plan) { keep_diagonals<LessEqual>(op, plan); }

void infer(Triu& op, const Check& check) { infer_triangle(op, check); }
void decompose(const Triu& op, PlanBuilder& plan) { keep_diagonals<GreaterEqual>(op, plan); }

void infer(Diag& op, const Check& check) {
  require(op.x.rank() == 1 || op.x.rank() == 2, "x has shape {}, expected a vector or a matrix", op.x.shape());
  if (op.x.rank() == 2) return check.output(op.y, diagonal_of(op.x, op.k).shape());
  require(op.k >= -kMaxSize && op.k <= kMaxSize, "k is {}, which no matrix has a diagonal for", op.k);
  const int64_t side = op.x.size(0) + std::abs(op.k);
  check.output(op.y, {side, side});
}

void decompose(const Diag& op, PlanBuilder& plan) {
  if (op.x.rank() == 2) return copy_into(plan, diagonal_of(op.x, op.k), op.y);
  fill(plan, 0, op.y);
  copy_into(plan, op.x, diagonal_of(op.y, op.k));
}

void infer(Uniform& op, const Check& check) {
  check.output(op.y, op.shape, op.dtype, DType::f32);
  const double widest = op.y.dtype() == DType::f64 ? DBL_MAX : FLT_MAX;
  require(op.low <= op.high && op.high - op.low <= widest, "low is {} and high is {}, expected a finite range in {}",
          op.low, op.high, op.y.dtype());
}

void infer(Normal& op, const Check& check) {
  require(op.std >= 0, "std is {}, expected 0 or more", op.std);
  check.output(op.y, op.shape, op.dtype, DType::f32);
}

void infer(Randn& op, const Check& check) { check.output(op.y, op.shape, op.dtype, DType::f32); }
void decompose(const Randn& op, PlanBuilder& plan) { plan(Normal{.shape = op.shape, .seed = op.seed, .y = op.y}); }

void infer(Linspace& op, const Check& check) {
  require(op.num >= 0, "num is {}, expected 0 or more", op.num);
  check.output(op.y, {op.num}, op.dtype, DType::f32);
}

void infer(Arange& op, const Check& check) {
  if (!op.stop) op.stop = std::exchange(op.start, 0);
  const Scalar stop = *op.stop;
  const bool real = op.start.is_real() || stop.is_real() || op.step.is_real();
  require(op.step.real() != 0, "step is 0");
  // A long double holds every 64-bit integer exactly.
  const auto exact = [](Scalar value) {
    return value.dtype() == DType::u64 ? static_cast<long double>(static_cast<uint64_t>(value.integer()))
                                       : static_cast<long double>(value.integer());
  };
  const long double count = std::ceil(real ? (stop.real() - op.start.real()) / op.step.real()
                                           : (exact(stop) - exact(op.start)) / exact(op.step));
  require(count <= kMaxSize, "cannot count from {} to {} in steps of {}", op.start.real(), stop.real(), op.step.real());
  check.output(op.y, {count > 0 ? static_cast<int64_t>(count) : 0}, op.dtype, real ? DType::f32 : DType::i64);
}

}  // namespace frit::ops
