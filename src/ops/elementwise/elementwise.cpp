#include "args/elementwise.hpp"

#include <cfloat>
#include <cmath>

#include "ops/numbers.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

/// The bits of a float tensor, as a view of signed integers.
Tensor signed_bits(const Tensor& x) {
  const int bytes = info(x.dtype()).bytes;
  Tensor view = Tensor::describe({}, bytes == 2 ? DType::i16 : bytes == 4 ? DType::i32 : DType::i64);
  TensorAccess::place(view, TensorAccess::place_of(x).storage, TensorAccess::offset(x));
  return TensorAccess::restrided(view, x.shape(), x.byte_strides());
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1.FFCp15;
    case DType::bf16: return 0x1.FEp127;
    case DType::f32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

}  // namespace

void decompose(const Clip& op, PlanBuilder& plan) {
  if (op.max) {
    const Tensor x = op.min ? plan(Maximum{as_dtype(plan, op.x, op.y.dtype()), op.min}) : op.x;
    plan(Minimum{x, op.max, op.y});
  } else if (op.min) {
    plan(Maximum{op.x, op.min, op.y});
  } else {
    copy_into(plan, op.x, op.y);
  }
}

void infer(Nextafter& /*op*/, const Check& check) { check.broadcast_inputs(Check::Promotion::real); }

/// Among floats of one sign, the next larger magnitude has the next bits.
void decompose(const Nextafter& op, PlanBuilder& plan) {
  const Tensor x1 = stored_as(plan, op.x1, op.y.dtype());
  const Tensor x2 = stored_as(plan, op.x2, op.y.dtype());
  const Tensor from = signed_bits(x1);
  const Tensor to = signed_bits(x2);
  const Operand all_but_sign(INT64_MAX >> (64 - 8 * info(op.y.dtype()).bytes));
  const Tensor from_size = plan(BitwiseAnd{from, all_but_sign});
  const Tensor to_size = plan(BitwiseAnd{to, all_but_sign});
  // A zero takes the sign of where it is going.
  const Tensor start = plan(Where{plan(Equal{from_size, Operand(0)}), plan(Subtract{to, to_size}), from});
  const Tensor same_sign = plan(GreaterEqual{plan(BitwiseXor{start, to}), Operand(0)});
  const Tensor grows = plan(LogicalAnd{same_sign, plan(Less{from_size, to_size})});
  const Tensor next = plan(Where{grows, plan(Add{start, Operand(1)}), plan(Subtract{start, Operand(1)})});
  plan(Where{plan(Equal{start, to}), to, next, next});
  plan(Where{plan(Isnan{x2}), to, next, next});
  plan(Where{plan(Isnan{x1}), from, next, signed_bits(op.y)});
}

void infer(Isclose& op, const Check& check) {
  require(op.rtol >= 0 && op.atol >= 0, "rtol is {} and atol is {}, expected 0 or more", op.rtol, op.atol);
  check.broadcast_inputs(Check::Promotion::real);
}

void decompose(const Isclose& op, PlanBuilder& plan) {
  const DType common = real_type(result_type(std::array{op.x1, op.x2}));
  const Tensor a = as_dtype(plan, stored_as(plan, op.x1, common), working_type(common));
  const Tensor b = as_dtype(plan, stored_as(plan, op.x2, common), working_type(common));
  const Tensor allowed = plan(Add{plan(Multiply{plan(Abs{b}), Operand(op.rtol)}), Operand(op.atol)});
  const Tensor near = plan(LessEqual{plan(Abs{plan(Subtract{a, b})}), allowed});
  plan(LogicalOr{plan(LogicalAnd{near, plan(Isfinite{b})}), plan(Equal{a, b}), op.y});
  if (op.equal_nan) plan(LogicalOr{op.y, plan(LogicalAnd{plan(Isnan{a}), plan(Isnan{b})}), op.y});
}

void infer(NanToNum& op, const Check& check) { check.output(op.y, op.x.shape()); }

void decompose(const NanToNum& op, PlanBuilder& plan) {
  if (!is_float(op.x.dtype())) return copy_into(plan, op.x, op.y);
  const double largest = largest_finite(op.x.dtype());
  const Tensor is_above = plan(Equal{op.x, Operand(HUGE_VAL)});
  const Tensor is_below = plan(Equal{op.x, Operand(-HUGE_VAL)});
  plan(Where{plan(Isnan{op.x}), Operand(op.nan), op.x, op.y});
  plan(Where{is_above, Operand(op.posinf.value_or(largest)), op.y, op.y});
  plan(Where{is_below, Operand(op.neginf.value_or(-largest)), op.y, op.y});
}

}  // namespace frit::ops
