#include "ops/linear/linear.hpp"

#include "args/quantized.hpp"
#include "core/integers.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

/// The decomposition widens this many weights at a time, which bounds its workspace.
constexpr int64_t kTileValues = int64_t{1} << 22;

Tensor left_matrix(const Tensor& x) { return x.rank() == 1 ? x.expand_dims(0) : x; }
Tensor right_matrix(const Tensor& x) { return x.rank() == 1 ? x.expand_dims(1) : x; }
Shape batch_of(const Tensor& matrices) { return matrices.shape().without(-1).without(-1); }

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

Shape joint_batch(const Matmul& op) {
  const std::optional<Shape> batch = broadcast_shapes(batch_of(left_matrix(op.x1)), batch_of(right_matrix(op.x2)));
  if (!batch) fail(ErrorKind::value, "the leading axes of {} and {} do not broadcast", op.x1.shape(), op.x2.shape());
  return *batch;
}

void split_batches(const BatchedProduct& whole, std::vector<BatchedProduct>& products) {
  const int64_t batch = batch_of(whole.y).elements();
  const auto flat = [batch](const Tensor& x) { return x.try_reshape({batch, x.size(-2), x.size(-1)}); };
  const BatchedProduct merged{flat(whole.a), flat(whole.b), flat(whole.y)};
  if (merged.a && merged.b && merged.y) return products.push_back(merged);
  for (int64_t i = 0; i < whole.y.size(0); ++i) {
    split_batches({whole.a.select(0, i), whole.b.select(0, i), whole.y.select(0, i)}, products);
  }
}

}  // namespace

void infer(Matmul& op, const Check& check) {
  check.min_rank(op.x1, 1, "a vector or matrices");
  check.min_rank(op.x2, 1, "a vector or matrices");
  require(op.x1.size(-1) == right_matrix(op.x2).size(-2), "cannot multiply shapes {} and {}: the inner extents differ",
          op.x1.shape(), op.x2.shape());
  Shape shape = joint_batch(op);
  if (op.x1.rank() > 1) shape.push_back(op.x1.size(-2));
  if (op.x2.rank() > 1) shape.push_back(op.x2.size(-1));
  check.output(op.y, shape);
}

std::vector<BatchedProduct> batched_products(PlanBuilder& plan, const Matmul& op) {
  const Tensor a = left_matrix(op.x1);
  const Tensor b = right_matrix(op.x2);
  const Shape batch = joint_batch(op);
  std::vector<BatchedProduct> products;
  split_batches({a.broadcast_to(with_matrix(batch, a.size(-2), a.size(-1))),
                 b.broadcast_to(with_matrix(batch, b.size(-2), b.size(-1))),
                 output_as(plan, op.y, with_matrix(batch, a.size(-2), b.size(-1)))},
                products);
  return products;
}

Shape check_projection(const Check& check, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check.min_rank(x, 1, "[..., inputs]");
  check.rank(weight, 2, "[outputs, inputs]");
  check.shape(weight, {weight.size(0), x.size(-1)}, "its rows are as long as the last axis of x");
  check.shape(bias, {weight.size(0)}, "one for each row of the weight");
  return x.shape().with(-1, weight.size(0));
}

void infer(Linear& op, const Check& check) { check.output(op.y, check_projection(check, op.x, op.weight, op.bias)); }

void decompose(const Linear& op, PlanBuilder& plan) {
  const Term x(plan, op.x);
  const int64_t rows = op.weight.size(0);
  const int64_t tile = round_up(ceil_div(kTileValues, std::max<int64_t>(op.x.size(-1), 1)), kPanelRows);
  for (int64_t first = 0; first < rows; first += tile) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(rows, first + tile);
    const Tensor part = op.weight.slice(0, first, last);
    const Term weight(plan, is_block(part.dtype()) ? plan(Dequantize{part}) : part);
    const Term y = matmul(x, weight.with(weight.tensor().swap_axes(0, 1)));
    (op.bias ? y + op.bias.slice(0, first, last) : y).into(op.y.slice(-1, first, last));
  }
}

}  // namespace frit::ops
