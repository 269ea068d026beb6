#include "args/creation.hpp"

#include <cmath>
#include <utility>

#include "core/integers.hpp"
#include "core/plan_builder.hpp"

namespace frit::ops {
namespace {

/// The dtype asked for, else that of the caller's output, else the usual one.
DType chosen_dtype(const auto& op, DType usual) { return op.dtype.value_or(op.y ? op.y.dtype() : usual); }

}  // namespace

void infer(Full& op, const Check& check) { check.output(op.y, op.shape, chosen_dtype(op, op.fill_value.dtype())); }

void infer(Zeros& op, const Check& check) { check.output(op.y, op.shape, chosen_dtype(op, DType::f32)); }
void decompose(const Zeros& op, PlanBuilder& plan) { plan(Full{.shape = op.shape, .fill_value = 0, .y = op.y}); }

void infer(Ones& op, const Check& check) { check.output(op.y, op.shape, chosen_dtype(op, DType::f32)); }
void decompose(const Ones& op, PlanBuilder& plan) { plan(Full{.shape = op.shape, .fill_value = 1, .y = op.y}); }

void infer(Randn& op, const Check& check) { check.output(op.y, op.shape, chosen_dtype(op, DType::f32)); }

void infer(Arange& op, const Check& check) {
  if (!op.stop) op.stop = std::exchange(op.start, 0);
  const Scalar stop = *op.stop;
  const bool real = op.start.is_real() || stop.is_real() || op.step.is_real();
  require(op.step.real() != 0, "step is 0");
  // A long double holds every 64-bit integer exactly.
  const auto exact = [](Scalar value) {
    return value.dtype() == DType::u64 ? value.real() : static_cast<long double>(value.integer());
  };
  const long double count = std::ceil(real ? (stop.real() - op.start.real()) / op.step.real()
                                           : (exact(stop) - exact(op.start)) / exact(op.step));
  require(count <= kMaxSize, "cannot count from {} to {} in steps of {}", op.start.real(), stop.real(), op.step.real());
  check.output(op.y, {count > 0 ? static_cast<int64_t>(count) : 0}, chosen_dtype(op, real ? DType::f32 : DType::i64));
}

}  // namespace frit::ops
