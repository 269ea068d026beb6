#include "args/quantized.hpp"

#include "ops/staging.hpp"

namespace frit::ops {

void infer(Quantize& op, const Check& check) { check.output(op.weight, op.x.shape(), op.dtype); }

void infer(Dequantize& op, const Check& check) { check.output(op.y, op.weight.shape(), op.dtype); }

void infer(Embedding& op, const Check& check) {
  check.rank(op.table, 2, "[vocabulary, width]");
  Shape shape = op.ids.shape();
  shape.push_back(op.table.size(1));
  check.output(op.y, shape, op.dtype.value_or(is_block(op.table.dtype()) ? DType::f32 : op.table.dtype()));
}

void infer(FromBlocks& op, const Check& check) {
  if (!is_block(op.dtype)) fail(ErrorKind::type, "dtype is {}, expected a block format", op.dtype);
  const size_t bytes = Tensor::describe(op.shape, op.dtype).bytes();
  require(op.raw_bytes.bytes() == bytes, "raw_bytes has {} bytes, expected {} for {} {}", op.raw_bytes.bytes(), bytes,
          op.dtype, op.shape);
  check.output(op.weight, op.shape, op.dtype);
}

void decompose(const FromBlocks& op, PlanBuilder& plan) {
  const Tensor bytes = op.weight.block_bytes();
  copy_into(plan, reshaped(plan, op.raw_bytes, bytes.shape()), bytes);
}

void infer(ToBlocks& op, const Check& check) {
  check.output(op.raw_bytes, Tensor::describe(op.weight.shape(), op.weight.dtype()).block_bytes().shape());
}

void decompose(const ToBlocks& op, PlanBuilder& plan) {
  copy_into(plan, (op.weight.is_packed() ? plan(Unpack{op.weight}) : op.weight).block_bytes(), op.raw_bytes);
}

void infer(Pack& op, const Check& check) {
  check.rank(op.weight, 2, "a matrix");
  if (!is_block(op.weight.dtype())) return check.output(op.packed, op.weight.shape());
  check.output(op.packed, TensorAccess::describe_packed(op.weight.shape(), op.weight.dtype(), check.device()));
}

void infer(Unpack& op, const Check& check) {
  check.rank(op.packed, 2, "a matrix");
  check.output(op.weight, op.packed.shape());
}

}  // namespace frit::ops
