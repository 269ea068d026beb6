#include "probe/args.hpp"

namespace probe::ops {

void infer(Blend& op, const Check& check) {
  const Shape& shape = op.parts[0].shape();
  check.shape(op.bias, shape, "the shape of a part");
  check.output(op.total, shape);
  check.output(op.y, op.parts[0].permute_dims(op.axes.value_or(Shape{0, 1})).shape(), op.dtype);
}

void decompose(const Blend& op, PlanBuilder& plan) {
  copy_into(plan, op.bias ? op.bias : Tensor::number(0.0).broadcast_to(op.total.shape()), op.total);
  for (const Tensor& part : op.parts) {
    const PlanBuilder::Scope scope(plan);
    const Term total(plan, op.total);
    (op.mode == "sum" ? total + part : maximum(total, part)).into(op.total);
  }
  const Term y = op.gain * Term(plan, op.total.permute_dims(op.axes.value_or(Shape{0, 1}))) + op.shift.real();
  (op.negate ? -y : y).into(op.y);
}

void infer(LastSum& op, const Check& check) {
  check.min_rank(op.x, 1, "[..., width]");
  op.axis = op.x.checked_axis(op.axis);
  Shape shape = op.x.shape();
  shape.erase(shape.begin() + op.axis);
  check.output(op.y, shape);
}

void decompose(const LastSum& op, PlanBuilder& plan) {
  require(op.axis >= 0, "the rule's change was lost");
  plan(Sum{.x = op.x, .axis = Shape{op.axis}, .y = op.y});
}

void infer(TotalOf& op, const Check& check) { check.output(op.y, op.first.shape()); }

void decompose(const TotalOf& op, PlanBuilder& plan) {
  Term total(plan, op.first);
  for (const Tensor& each : op.rest) total = total + each;
  total.into(op.y);
}

void infer(Misbehave& op, const Check& check) {
  if (op.how != "forgets_output") check.output(op.y, op.x.shape());
}

void decompose(const Misbehave& op, PlanBuilder& plan) {
  if (op.how == "throws") throw std::logic_error("on purpose");
  if (op.how == "recurs") plan(op);
  if (op.how == "writes_input") Term(plan, 1.5).into(op.x);
  plan.launch([how = op.how](const Run& run) {
    if (how == "wants_stream") run.stream();
    run.parallel_for(64, [](int64_t task) { require(task != 40, "task 40 failed"); });
  });
}

}  // namespace probe::ops
