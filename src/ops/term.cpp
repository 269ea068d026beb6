#include "ops/term.hpp"

#include "args/creation.hpp"
#include "args/elementwise.hpp"
#include "args/linear.hpp"
#include "args/reduction.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

constexpr DTypeSet kKept{DType::boolean, DType::f64};

template <class Op, class... Rest>
Term apply(const Term& first, const Rest&... rest) {
  return first.with(first.plan()(Op{first.tensor(), rest.tensor()...}));
}

}  // namespace

Term::Term(PlanBuilder& plan, const Tensor& tensor)
    : plan_(&plan), tensor_(kKept.contains(tensor.dtype()) ? tensor : widened(plan, tensor)) {}

Term::Term(PlanBuilder& plan, double constant) : Term(plan, Tensor::number(constant)) {}

Term Term::range(PlanBuilder& plan, int64_t start, int64_t stop) {
  return {plan, plan(Arange{.start = start, .stop = stop, .dtype = DType::f32})};
}

Term Term::sum(const Shape& axes) const { return with((*plan_)(Sum{.x = tensor_, .axis = axes, .keepdims = true})); }
Term Term::max(const Shape& axes) const { return with((*plan_)(Max{.x = tensor_, .axis = axes, .keepdims = true})); }
Term Term::mean_of_rows() const { return with((*plan_)(Mean{.x = tensor_, .axis = Shape{-1}, .keepdims = true})); }

void Term::into(const Tensor& output) const { copy_into(*plan_, tensor_, output); }

Term operator+(const Term& a, const Term& b) { return apply<Add>(a, b); }
Term operator-(const Term& a, const Term& b) { return apply<Subtract>(a, b); }
Term operator*(const Term& a, const Term& b) { return apply<Multiply>(a, b); }
Term operator/(const Term& a, const Term& b) { return apply<Divide>(a, b); }
Term operator<(const Term& a, const Term& b) { return apply<Less>(a, b); }
Term pow(const Term& base, const Term& exponent) { return apply<Pow>(base, exponent); }
Term maximum(const Term& a, double b) { return apply<Maximum>(a, a.with(b)); }
Term where(const Term& condition, const Term& a, double otherwise) {
  return apply<Where>(condition, a, a.with(otherwise));
}
Term matmul(const Term& a, const Term& b) { return apply<Matmul>(a, b); }
Term exp(const Term& x) { return apply<Exp>(x); }
Term tanh(const Term& x) { return apply<Tanh>(x); }
Term erf(const Term& x) { return apply<Erf>(x); }
Term rsqrt(const Term& x) { return apply<Rsqrt>(x); }
Term sin(const Term& x) { return apply<Sin>(x); }
Term cos(const Term& x) { return apply<Cos>(x); }
Term sigmoid(const Term& x) { return apply<Sigmoid>(x); }

}  // namespace frit::ops
