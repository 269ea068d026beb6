#include "kernels/recurrent.hpp"

#include <utility>

#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

/// Kernels count in 32 bits.
bool takes_states(const Tensor& states, int alignment) {
  const auto fits = [&](int axis) { return states.size(axis) <= int64_t{1} << 30; };
  return ops::has_dense_rows(states, alignment) && fits(0) && fits(1) && fits(2) && fits(-1);
}

Tensor as_float_rows(PlanBuilder& plan, const Tensor& x, int alignment = 1) {
  return ops::dense_rows(plan, ops::widened(plan, x), alignment);
}

template <class Op>
Op with_staged_runs_and_output(Op op, PlanBuilder& plan, int alignment) {
  for (Tensor* each : {&op.starts, &op.from_slots, &op.to_slots}) *each = ops::contiguous(plan, *each);
  if (op.y.dtype() == DType::f32) {
    op.y = ops::output_as(plan, op.y, op.y.shape(), alignment);
  } else {
    const Tensor given = std::exchange(op.y, plan.temporary(op.y.shape(), DType::f32));
    plan.afterwards([&plan, wide = op.y, given] { ops::copy_into(plan, wide, given); });
  }
  return op;
}

FloatRows float_rows(const Run& run, const Tensor& x) {
  FloatRows view{run.data<float>(x), {}};
  for (int axis = 0; axis + 1 < x.rank(); ++axis) view.strides[axis] = x.stride(axis);
  return view;
}

RunList bind_runs(const Run& run, const ops::Runs& runs) {
  return {indices(run, runs.starts),
          indices(run, runs.from_slots),
          indices(run, runs.to_slots),
          static_cast<int>(runs.from_slots.size(0)),
          static_cast<int>(runs.to_slots.size(0)),
          runs.slots,
          faults(run)};
}

}  // namespace

std::optional<ops::CausalConv> staged(const ops::CausalConv& given, PlanBuilder& plan) {
  if (!takes_states(given.states, 1)) return {};
  ops::CausalConv op = with_staged_runs_and_output(given, plan, 1);
  for (Tensor* each : {&op.x, &op.weight, &op.bias}) *each = as_float_rows(plan, *each);
  return op;
}

std::optional<ops::GatedDeltaRule> staged(const ops::GatedDeltaRule& given, PlanBuilder& plan, int alignment) {
  if (!takes_states(given.states, alignment)) return {};
  ops::GatedDeltaRule op = with_staged_runs_and_output(given, plan, alignment);
  for (Tensor* each : {&op.q, &op.k, &op.gate, &op.norm_weight}) *each = as_float_rows(plan, *each, alignment);
  for (Tensor* each : {&op.v, &op.a, &op.b, &op.rate, &op.a_bias}) *each = as_float_rows(plan, *each);
  return op;
}

Convolution bind(const Run& run, const ops::CausalConv& op) {
  return {.x = float_rows(run, op.x),
          .weight = float_rows(run, op.weight),
          .bias = run.data<float>(op.bias),
          .states = float_rows(run, op.states),
          .y = float_rows(run, op.y),
          .runs = bind_runs(run, ops::Runs::of(op)),
          .channels = static_cast<int>(op.x.size(1)),
          .taps = static_cast<int>(op.weight.size(1)),
          .has_silu = op.activation == "silu"};
}

DeltaRule bind(const Run& run, const ops::GatedDeltaRule& op) {
  return {.q = float_rows(run, op.q),
          .k = float_rows(run, op.k),
          .v = float_rows(run, op.v),
          .a = float_rows(run, op.a),
          .b = float_rows(run, op.b),
          .rate = run.data<float>(op.rate),
          .a_bias = run.data<float>(op.a_bias),
          .states = float_rows(run, op.states),
          .gate = float_rows(run, op.gate),
          .norm_weight = run.data<float>(op.norm_weight),
          .y = float_rows(run, op.y),
          .runs = bind_runs(run, ops::Runs::of(op)),
          .heads = static_cast<int>(op.v.size(1)),
          .key_heads = static_cast<int>(op.q.size(1)),
          .key_dim = static_cast<int>(op.q.size(2)),
          .value_dim = static_cast<int>(op.v.size(2)),
          .is_tiled = op.head_order == "tiled",
          .q_scale = 1 / std::sqrt(static_cast<float>(op.q.size(2))),
          .eps = static_cast<float>(op.eps)};
}

}  // namespace frit::kernels
