// Random integers, from the 24 random bits that each f32 of `uniform` has.
#include <bit>

#include "args/creation.hpp"
#include "args/elementwise.hpp"
#include "args/ops/argsort.hpp"
#include "core/integers.hpp"
#include "core/tensor/promotion.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

constexpr int kDigitBits = 24;
/// The bits that are drawn beyond those of the range. They bound how unequal the chances are.
constexpr int kSpareBits = 32;

/// One step of a long multiplication: `carry` becomes `(digit * range + carry) >> kDigitBits`.
void carry_digit(PlanBuilder& plan, const Tensor& digit, uint64_t range, const Tensor& carry) {
  const auto step = [&](uint64_t factor, const Tensor& carried) {
    const Tensor product = plan(Multiply{digit, Operand(factor)});
    plan(BitwiseRightShift{plan(Add{product, carried, product}), Operand(kDigitBits), carried});
  };
  if (range >> (64 - kDigitBits) == 0) return step(range, carry);
  // The product would overflow, so the last digits of the range and the carry go on their own.
  constexpr uint64_t kLastDigit = (1 << kDigitBits) - 1;
  const Tensor from_last = plan(BitwiseAnd{carry, Operand(kLastDigit)});
  step(range & kLastDigit, from_last);
  plan(Add{plan(BitwiseRightShift{carry, Operand(kDigitBits), carry}), from_last, carry});
  plan(Add{plan(Multiply{digit, Operand(range >> kDigitBits)}), carry, carry});
}

}  // namespace

void infer(Randint& op, const Check& check) {
  require(op.low < op.high, "low is {} and high is {}, expected low to be the smaller", op.low, op.high);
  check.output(op.y, op.shape, op.dtype, DType::i64);
  require_fit(op.low, op.y.dtype());
  require_fit(op.high - 1, op.y.dtype());
}

/// Each result is the whole part of the range times a random fraction of several digits.
void decompose(const Randint& op, PlanBuilder& plan) {
  const uint64_t range = static_cast<uint64_t>(op.high) - static_cast<uint64_t>(op.low);
  const int64_t count = op.y.elements();
  const int64_t digits = ceil_div(64 - std::countl_zero(range) + kSpareBits, kDigitBits);
  const Tensor fractions = plan(Uniform{.shape = {count, digits}, .high = 1 << kDigitBits, .seed = op.seed});
  const Tensor whole = plan(Zeros{.shape = {count}, .dtype = DType::u64});
  for (int64_t i = 0; i < digits; ++i) {
    const PlanBuilder::Scope scope(plan);
    carry_digit(plan, as_dtype(plan, fractions.select(1, i), DType::u64), range, whole);
  }
  plan(Add{whole, Operand(static_cast<uint64_t>(op.low)), whole});
  copy_into(plan, whole.try_reshape(op.y.shape()), op.y);
}

void infer(Permutation& op, const Check& check) {
  require(op.n >= 0 && op.n <= INT32_MAX, "n is {}, expected 0 to 2^31 - 1", op.n);
  check.output(op.y, {op.n});
}

void decompose(const Permutation& op, PlanBuilder& plan) {
  plan(Argsort{.x = plan(Randint{.low = 0, .high = INT64_MAX, .shape = {op.n}, .seed = op.seed}), .y = op.y});
}

}  // namespace frit::ops
