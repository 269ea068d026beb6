// rope. One thread owns a token, so its sines and cosines are found once for all of its heads.
#include "kernels/rope.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

/// The members of pair i are `a[i * kStep]` and `b[i * kStep]`.
template <int kStep>
void rotate_pairs(float* __restrict a, float* __restrict b, const float* cos, const float* sin, int64_t pairs) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const kernels::Rotation rotation{cos[pair], sin[pair]};
    const float first = a[pair * kStep];
    a[pair * kStep] = rotation.first(first, b[pair * kStep]);
    b[pair * kStep] = rotation.second(first, b[pair * kStep]);
  }
}

void rotate_token(const kernels::RopeView& view, int64_t token, float* scratch) {
  float* cos = scratch;
  float* sin = cos + view.pairs;
  float* values = sin + view.pairs;
  for (int64_t pair = 0; pair < view.pairs; ++pair) {
    const kernels::Rotation rotation = view.rotation(token, pair);
    cos[pair] = rotation.cos;
    sin[pair] = rotation.sin;
  }
  widen(view.x[token], view.heads * view.dim, values);
  for (float* head = values; head < values + view.heads * view.dim; head += view.dim) {
    if (view.interleaved) {
      rotate_pairs<2>(head, head + 1, cos, sin, view.pairs);
    } else {
      rotate_pairs<1>(head, head + view.pairs, cos, sin, view.pairs);
    }
  }
  narrow(values, view.heads * view.dim, view.y[token]);
}

bool plan_rope(const ops::Rope& op, PlanBuilder& plan) {
  const kernels::RopeCall call(op, plan);
  const Workers workers(plan, call.x().size(0), call.x().size(1) + 2 * call.pairs());
  plan.launch([=](const Run& run) {
    const kernels::RopeView view = call.bind(run);
    for_each_item(call.x().size(0), call.x().size(1), workers.count(),
                  [&](int64_t token, int worker) { rotate_token(view, token, workers.scratch(run, worker)); });
  });
  return true;
}

const Kernel<ops::Rope> rope(kFloats, plan_rope);

}  // namespace
}  // namespace frit::cpu
