// Arithmetic for decompositions, written as formulas. ops.hpp adds each elementwise operator as a function of terms.
#pragma once

#include "frit/extension/plan.hpp"

namespace frit::extension {

/// A value in a plan: f32, f64, boolean or a number. Each operation on terms records an operator that writes a
/// temporary.
class Term {
 public:
  /// `tensor` as f32, unless it is one of the others.
  Term(PlanBuilder& plan, const Tensor& tensor) : plan_(&plan), tensor_(tensor) {
    if (tensor.dtype() != DType::boolean && tensor.dtype() != DType::f64) tensor_ = as_dtype(plan, tensor, DType::f32);
  }
  Term(PlanBuilder& plan, double constant) : Term(plan, Tensor::number(constant)) {}

  PlanBuilder& plan() const { return *plan_; }
  const Tensor& tensor() const { return tensor_; }
  /// Another term in the same plan.
  Term with(const Tensor& tensor) const { return {*plan_, tensor}; }
  Term with(double constant) const { return {*plan_, constant}; }
  Term with(const Term& term) const { return term; }
  template <class Op>
  Term apply(const Op& op) const {
    return with((*plan_)(op));
  }

  /// These keep the axes, with an extent of 1.
  Term sum(const Shape& axes) const { return reduced("sum", axes); }
  Term max(const Shape& axes) const { return reduced("max", axes); }
  Term mean_of_rows() const { return reduced("mean", {-1}); }

  /// Broadcasts to the output's shape, and rounds to its dtype.
  void into(const Tensor& output) const { copy_into(*plan_, tensor_.broadcast_to(output.shape()), output); }

  /// A tensor or a number may stand on the right, and a number on the left.
  Term operator+(const auto& other) const { return combined("add", with(other)); }
  Term operator-(const auto& other) const { return combined("subtract", with(other)); }
  Term operator*(const auto& other) const { return combined("multiply", with(other)); }
  Term operator/(const auto& other) const { return combined("divide", with(other)); }
  Term operator<(const auto& other) const { return combined("less", with(other)); }
  Term operator-() const { return *this * -1.0; }
  friend Term operator+(double a, const Term& b) { return b.with(a) + b; }
  friend Term operator-(double a, const Term& b) { return b.with(a) - b; }
  friend Term operator*(double a, const Term& b) { return b.with(a) * b; }
  friend Term operator/(double a, const Term& b) { return b.with(a) / b; }
  friend Term matmul(const Term& a, const Term& b) { return a.combined("matmul", b); }

 private:
  Term combined(const char* name, const Term& other) const {
    return with(plan_->call(
        name, {frit_tensor_argument("x1", tensor_.handle()), frit_tensor_argument("x2", other.tensor_.handle())}));
  }
  Term reduced(const char* name, const Shape& axes) const {
    return with(plan_->call(name, {frit_tensor_argument("x", tensor_.handle()),
                                   frit_ints_argument("axis", bridge::to_c(axes)), frit_int_argument("keepdims", 1)}));
  }

  PlanBuilder* plan_;
  Tensor tensor_;
};

}  // namespace frit::extension
