// Arithmetic for decompositions, written as formulas.
#pragma once

#include <limits>

#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A value in a plan: f32, f64, boolean or a number. Each operation on terms records a primitive that writes a
/// temporary.
class Term {
 public:
  /// `tensor` as f32, unless it is one of the others.
  Term(PlanBuilder& plan, const Tensor& tensor);
  Term(PlanBuilder& plan, double constant);
  /// start, start + 1, ... before stop.
  static Term range(PlanBuilder& plan, int64_t start, int64_t stop);

  PlanBuilder& plan() const { return *plan_; }
  const Tensor& tensor() const { return tensor_; }
  /// Another term in the same plan.
  Term with(const Tensor& tensor) const { return {*plan_, tensor}; }
  Term with(double constant) const { return {*plan_, constant}; }
  Term with(const Term& term) const { return term; }

  /// These keep the axes, with an extent of 1.
  Term sum(const Shape& axes) const;
  Term max(const Shape& axes) const;
  Term mean_of_rows() const;

  /// Rounds to the output's dtype.
  void into(const Tensor& output) const;

 private:
  PlanBuilder* plan_;
  Tensor tensor_;
};

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);

// A tensor or a number may stand on the right.
Term operator+(const Term& a, const auto& b) { return a + a.with(b); }
Term operator-(const Term& a, const auto& b) { return a - a.with(b); }
Term operator*(const Term& a, const auto& b) { return a * a.with(b); }
Term operator/(const Term& a, const auto& b) { return a / a.with(b); }

Term pow(const Term& base, const Term& exponent);
Term maximum(const Term& a, double b);
Term where(const Term& condition, const Term& a, double otherwise);
Term matmul(const Term& a, const Term& b);
Term exp(const Term& x);
Term tanh(const Term& x);
Term erf(const Term& x);
Term rsqrt(const Term& x);
Term sin(const Term& x);
Term cos(const Term& x);
Term sigmoid(const Term& x);

}  // namespace frit::ops
