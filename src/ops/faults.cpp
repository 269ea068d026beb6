#include "ops/faults.hpp"

#include <utility>

#include "args/ops/embedding.hpp"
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

}  // namespace frit::ops
