// Inputs that may be numbers, which only the elementwise operators can read as they are.
#pragma once

#include "args/ops/astype.hpp"
#include "core/tensor/promotion.hpp"
#include "ops/staging.hpp"

namespace frit::ops {

/// `x` as `dtype`, in the device's memory even if it is a number.
inline Tensor stored_as(PlanBuilder& plan, const Tensor& x, DType dtype) {
  return x.as_number() ? plan(Astype{x, dtype}) : as_dtype(plan, x, dtype);
}

/// Refuses an integer number that storing as an integer `dtype` would wrap.
inline void require_storable(const Tensor& x, DType dtype) {
  const std::optional<Scalar> number = x.as_number();
  if (number && !number->is_real() && is_integer(dtype)) require_fit(*number, dtype);
}

/// The dtype of a sum of `dtype`, unless another is asked for.
inline DType sum_type(DType dtype) { return is_float(dtype) ? dtype : is_unsigned(dtype) ? DType::u64 : DType::i64; }

/// What sums and products of `dtype` are kept in.
inline DType working_type(DType dtype) { return is_float(dtype) ? result_type(dtype, DType::f32) : dtype; }

}  // namespace frit::ops
