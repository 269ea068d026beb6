#include "kernels/array/sources.hpp"

#include "args/creation.hpp"
#include "kernels/array/order.hpp"
#include "kernels/binding.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

/// The largest value of a float dtype that is below `limit`.
double just_below(double limit, DType dtype) {
  uint64_t bits = element_bits(limit, dtype);
  const auto value = [&] { return load_as<double>(dtype, reinterpret_cast<const std::byte*>(&bits)); };
  const Order<uint64_t> order(dtype, false);
  if (value() >= limit) bits = order.bits(order.key(bits) - 1);
  return value();
}

AnySource source_of(const ops::Arange& op) {
  if (is_float(op.y.dtype()) || op.start.is_real() || op.step.is_real()) {
    return Counting<double>{{}, op.start.real(), op.step.real()};
  }
  return Counting<uint64_t>{{}, static_cast<uint64_t>(op.start.integer()), static_cast<uint64_t>(op.step.integer())};
}

AnySource source_of(const ops::Linspace& op) {
  const int64_t steps = std::max<int64_t>(op.endpoint ? op.num - 1 : op.num, 1);
  return Counting<double>{{}, op.start, (op.stop - op.start) / static_cast<double>(steps), steps, op.stop};
}

/// The source in f64 for an f64 output, and otherwise in f32.
template <template <class> class Random>
AnySource random_source(const auto& op, auto... parameters) {
  if (op.y.dtype() == DType::f64) return Random<double>{{}, {}, parameters...};
  return Random<float>{{}, {}, static_cast<float>(parameters)...};
}

AnySource source_of(const ops::Uniform& op) {
  return random_source<Uniform>(op, op.low, op.high - op.low, std::max(op.low, just_below(op.high, op.y.dtype())));
}

AnySource source_of(const ops::Normal& op) { return random_source<Normal>(op, op.mean, op.std); }

template <class Op>
void enter(KernelTable& table, SourcePlanner planner) {
  enter_kernel<Op>(table, kElements, [planner](const Op& op, PlanBuilder& plan) {
    SourceCall call{source_of(op)};
    if constexpr (requires { op.seed; }) call.seed = op.seed;
    planner(call, ops::output_as(plan, op.y, {op.y.elements()}), plan);
    return true;
  });
}

}  // namespace

AnySource SourceCall::bind(const Run& run) const {
  const auto seeded = [&](auto each) -> AnySource {
    if constexpr (requires { each.seed; }) each.seed = bind_seed(run, seed);
    return each;
  };
  return std::visit(seeded, source);
}

SourceRegistration::SourceRegistration(KernelTable& table, SourcePlanner planner) {
  enter<ops::Arange>(table, planner);
  enter<ops::Linspace>(table, planner);
  enter<ops::Uniform>(table, planner);
  enter<ops::Normal>(table, planner);
}

}  // namespace frit::kernels
