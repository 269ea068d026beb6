// gated_delta_rule. A task owns one head of one run, and goes token by token. Each token reads the state where the one
// before left it, and writes it to its own slot or else to the task's scratch, so that no state is ever copied.
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/delta_step.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

void normalise_head(const float* x, int dim, float scale, float* y) {
  const float squares = sum_squared_distances(x, dim, 0);
  affine_row(x, dim, 0, scale / std::sqrt(squares + static_cast<float>(ops::kUnitNormEps)), nullptr, nullptr, y);
}

void norm_and_gate(const kernels::DeltaRule& d, const float* gate, float* y) {
  const float mean = sum_squared_distances(y, d.value_dim, 0) / static_cast<float>(d.value_dim);
  affine_row(y, d.value_dim, 0, 1 / std::sqrt(mean + d.eps), d.norm_weight, nullptr, y);
  const void* inputs[] = {gate, y};
  map_row(ops::Function::silu_mul, DType::f32, inputs, d.value_dim, y);
}

/// `scratch` has room for a query, a key and a state.
void scan_head(const kernels::DeltaRule& d, int run, int head, float* scratch) {
  const kernels::TokenRange tokens = d.runs.tokens_of(run);
  if (tokens.size() <= 0) return;
  float* q = scratch;
  float* k = q + d.key_dim;
  const StateRows spare{k + d.key_dim, d.key_dim};
  const auto state_in = [&](int slot) {
    return slot < 0 ? spare : StateRows{d.states.row(slot, head), d.states.strides[2]};
  };
  StateRows state = state_in(d.runs.from_slot(run));
  if (state.data == spare.data) std::fill_n(spare.data, int64_t{d.value_dim} * d.key_dim, 0.0F);
  for (int token = tokens.first; token < tokens.last; ++token) {
    normalise_head(d.q.row(token, d.key_head(head)), d.key_dim, d.q_scale, q);
    normalise_head(d.k.row(token, d.key_head(head)), d.key_dim, 1, k);
    const StateRows next = state_in(d.runs.to_slot(token));
    float* y = d.y.row(token, head);
    delta_step({q, k, d.v.row(token, head), d.factors(token, head), state, next, d.key_dim, d.value_dim, y});
    if (d.gate) norm_and_gate(d, d.gate.row(token, head), y);
    state = next;
  }
}

bool plan_delta_rule(const ops::GatedDeltaRule& given, PlanBuilder& plan) {
  const std::optional<ops::GatedDeltaRule> op = kernels::staged(given, plan, 1);
  if (!op) return false;
  const int64_t tasks = op->from_slots.size(0) * op->v.size(1);
  const Workers workers(plan, tasks, (2 + op->v.size(2)) * op->q.size(2));
  plan.launch([=, call = *op](const Run& run) {
    const kernels::DeltaRule d = kernels::bind(run, call);
    for (int each = 0; each < d.runs.count; ++each) d.runs.check_length(each);
    parallel_for(tasks, workers.count(), [&](int64_t task, int worker) {
      scan_head(d, static_cast<int>(task / d.heads), static_cast<int>(task % d.heads), workers.scratch(run, worker));
    });
  });
  return true;
}

const Kernel<ops::GatedDeltaRule> gated_delta_rule(kFloats, plan_delta_rule);

}  // namespace
}  // namespace frit::cpu
