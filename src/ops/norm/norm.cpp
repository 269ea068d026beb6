#include "ops/norm/norm.hpp"

#include "args/norm.hpp"
#include "args/ops/add.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

Term normalised(const Term& x, const Tensor& weight, double eps) {
  const Term unit = x * rsqrt((x * x).mean_of_rows() + eps);
  return weight ? unit * weight : unit;
}

}  // namespace

void check_norm(const Check& check, const Tensor& x, const Tensor& weight, double eps) {
  check.min_rank(x, 1, "[..., width]");
  check.shape(weight, {x.size(-1)}, "the last axis of x");
  require(eps >= 0, "eps is {}, expected 0 or more", eps);
}

void infer(RmsNorm& op, const Check& check) {
  check_norm(check, op.x, op.weight, op.eps);
  check.output(op.y, op.x.shape());
}

void decompose(const RmsNorm& op, PlanBuilder& plan) { normalised(Term(plan, op.x), op.weight, op.eps).into(op.y); }

void infer(AddRmsNorm& op, const Check& check) {
  check_norm(check, op.x, op.weight, op.eps);
  check.shape(op.residual, op.x.shape(), "the shape of x");
  check.output(op.y, op.x.shape());
  check.output(op.sum, op.x.shape());
}

void decompose(const AddRmsNorm& op, PlanBuilder& plan) {
  const Term sum = Term(plan, op.x) + op.residual;
  sum.into(op.sum);
  normalised(sum, op.weight, op.eps).into(op.y);
}

void infer(RmsNormAdd& op, const Check& check) {
  check_norm(check, op.x, op.weight, op.eps);
  check.shape(op.residual, op.x.shape(), "the shape of x");
  check.output(op.y, op.x.shape());
}

void decompose(const RmsNormAdd& op, PlanBuilder& plan) {
  const Tensor scaled = plan(RmsNorm{Term(plan, op.x).tensor(), op.weight, op.eps});
  if (op.y.dtype() == scaled.dtype()) return void(plan(Add{scaled, op.residual, op.y}));
  (Term(plan, scaled) + op.residual).into(op.y);
}

void infer(LayerNorm& op, const Check& check) {
  check_norm(check, op.x, op.weight, op.eps);
  check.shape(op.bias, {op.x.size(-1)}, "the last axis of x");
  check.output(op.y, op.x.shape());
}

void decompose(const LayerNorm& op, PlanBuilder& plan) {
  const Term x(plan, op.x);
  const Term y = normalised(x - x.mean_of_rows(), op.weight, op.eps);
  (op.bias ? y + op.bias : y).into(op.y);
}

}  // namespace frit::ops
