#include "ops/linear/linear.hpp"

#include "args/ops/add.hpp"
#include "args/ops/dequantize.hpp"
#include "args/ops/multiply.hpp"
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

Shape joint_batch(const Tensor& x1, const Tensor& x2) {
  const std::optional<Shape> batch = broadcast_shapes(batch_of(left_matrix(x1)), batch_of(right_matrix(x2)));
  if (!batch) fail(ErrorKind::value, "the leading axes of {} and {} do not broadcast", x1.shape(), x2.shape());
  return *batch;
}

/// Integer sums of this many products of i8 cannot overflow 32 bits.
constexpr int64_t kExactDepth = (int64_t{1} << 17) - 64;

Shape product_shape(const Check& check, const Tensor& x1, const Tensor& x2) {
  check.min_rank(x1, 1, "a vector or matrices");
  check.min_rank(x2, 1, "a vector or matrices");
  require(x1.size(-1) == right_matrix(x2).size(-2), "cannot multiply shapes {} and {}: the inner extents differ",
          x1.shape(), x2.shape());
  Shape shape = joint_batch(x1, x2);
  if (x1.rank() > 1) shape.push_back(x1.size(-2));
  if (x2.rank() > 1) shape.push_back(x2.size(-1));
  return shape;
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

/// Matrices that all meet the same right-hand one are one tall matrix, if their strides allow it.
void stack_left(BatchedProduct& product) {
  if (product.y.size(0) == 1 || product.b.stride(0) != 0) return;
  const int64_t rows = product.y.size(0) * product.y.size(1);
  const BatchedProduct tall{product.a.try_reshape({1, rows, product.a.size(2)}), product.b.slice(0, 0, 1),
                            product.y.try_reshape({1, rows, product.y.size(2)})};
  if (tall.a && tall.y) product = tall;
}

}  // namespace

void infer(Matmul& op, const Check& check) {
  const DType common = result_type(op.x1.dtype(), op.x2.dtype());
  if (op.dtype && result_type(common, *op.dtype) != *op.dtype) {
    fail(ErrorKind::type, "dtype is {}, expected {} or one that holds all its values", *op.dtype, common);
  }
  check.output(op.y, product_shape(check, op.x1, op.x2), op.dtype.value_or(common));
}

std::vector<BatchedProduct> batched_products(PlanBuilder& plan, const Tensor& x1, const Tensor& x2, const Tensor& y) {
  const Tensor a = left_matrix(x1);
  const Tensor b = right_matrix(x2);
  const Shape batch = joint_batch(x1, x2);
  std::vector<BatchedProduct> products;
  split_batches({a.broadcast_to(with_matrix(batch, a.size(-2), a.size(-1))),
                 b.broadcast_to(with_matrix(batch, b.size(-2), b.size(-1))),
                 output_as(plan, y, with_matrix(batch, a.size(-2), b.size(-1)))},
                products);
  for (BatchedProduct& product : products) stack_left(product);
  return products;
}

void infer(ScaledMatmul& op, const Check& check) {
  const Shape shape = product_shape(check, op.x1, op.x2);
  check.broadcasts(op.scale1, shape);
  check.broadcasts(op.scale2, shape);
  check.output(op.y, shape, op.dtype, DType::f32);
}

void decompose(const ScaledMatmul& op, PlanBuilder& plan) {
  const int64_t depth = op.x1.size(-1);
  const Tensor total = op.y.dtype() == DType::f32 ? op.y : plan.temporary(op.y.shape(), DType::f32);
  for (int64_t first = 0; first == 0 || first < depth; first += kExactDepth) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(depth, first + kExactDepth);
    const Tensor sums =
        plan(Matmul{op.x1.slice(-1, first, last), op.x2.slice(op.x2.rank() > 1 ? -2 : 0, first, last), DType::i32});
    if (first == 0) {
      copy_into(plan, sums, total);
    } else {
      plan(Add{total, widened(plan, sums), total});
    }
  }
  for (const Tensor& scale : {op.scale1, op.scale2}) {
    plan(Multiply{total, scale.as_number() ? scale : widened(plan, scale), total});
  }
  if (op.y.dtype() != DType::f32) copy_into(plan, total, op.y);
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
