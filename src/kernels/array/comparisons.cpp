#include "kernels/array/comparisons.hpp"

#include "args/ops/less.hpp"
#include "args/ops/where.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

/// What a comparison gives for two values that differ. Nothing for another function.
std::optional<bool> outcome(Function function, bool first_is_smaller) {
  switch (function) {
    case Function::equal: return false;
    case Function::not_equal: return true;
    case Function::less:
    case Function::less_equal: return first_is_smaller;
    case Function::greater:
    case Function::greater_equal: return !first_is_smaller;
    default: return std::nullopt;
  }
}

}  // namespace

bool plan_mixed_comparison(Function function, Operands operands, MapPlanner planner, PlanBuilder& plan) {
  if (!outcome(function, true) || is_float(operands[1].dtype()) || is_float(operands[2].dtype())) return false;
  const Tensor& y = operands[0];
  for (const int k : {1, 2}) {
    const Tensor& x = operands[k];
    const Tensor& other = operands[3 - k];
    if (!is_integer(other.dtype())) continue;
    const auto answer = [&](bool x_is_smaller) { return Operand(outcome(function, x_is_smaller == (k == 1)) == true); };
    if (const Scalar* number = TensorAccess::number(x)) {
      if (number->fits(other.dtype())) continue;
      // The number is below every value of the other dtype, or above.
      ops::copy_into(plan, answer(number->real() < 0).broadcast_to(y.shape()), y);
      return true;
    }
    if (other.dtype() != DType::u64 || other.as_number() || !is_integer(x.dtype()) || is_unsigned(x.dtype())) continue;
    // A signed value is either a u64 too, or below them all.
    const Tensor wrapped = ops::as_dtype(plan, x, DType::u64);
    const Tensor compared = plan.temporary(y.shape(), DType::boolean);
    planner(Map(function, {compared, k == 1 ? wrapped : other, k == 1 ? other : wrapped}), plan);
    plan(ops::Where{plan(ops::Less{x, Operand(0)}), answer(true), compared, y});
    return true;
  }
  return false;
}

}  // namespace frit::kernels
