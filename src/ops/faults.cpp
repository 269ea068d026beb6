#include "ops/faults.hpp"

#include <utility>

#include "args/ops/embedding.hpp"
#include "args/ops/subtract.hpp"
#include "ops/staging.hpp"

namespace frit::ops {

Tensor look_up_rows(PlanBuilder& plan, const Tensor& indices, const Tensor& table, Fault fault) {
  const Fault usual = std::exchange(plan.lookup_fault, fault);
  Tensor rows = plan(Embedding{.ids = indices, .table = table});
  plan.lookup_fault = usual;
  return rows;
}

void report_unless_below(PlanBuilder& plan, const Tensor& indices, int64_t count, Fault fault) {
  const PlanBuilder::Scope scope(plan);
  const Tensor zero = plan.temporary({1, 1}, DType::f32);
  copy_into(plan, Operand(0).broadcast_to(zero.shape()), zero);
  look_up_rows(plan, indices, zero.broadcast_to({count, 1}), fault);
}

void report_unless_running_sum(PlanBuilder& plan, const Tensor& starts, int64_t total) {
  const int64_t count = starts.size(0) - 1;
  const Tensor lengths = plan(Subtract{starts.slice(0, 1, count + 1), starts.slice(0, 0, count)});
  report_unless_below(plan, starts.slice(0, 0, 1), 1, Fault::expert_count);
  report_unless_below(plan, lengths, total + 1, Fault::expert_count);
  report_unless_below(plan, plan(Subtract{starts.select(0, count), Operand(total)}), 1, Fault::expert_count);
}

}  // namespace frit::ops
