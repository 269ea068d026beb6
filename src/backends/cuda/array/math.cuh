// The shared formulas, on the single numbers that a thread holds.
#pragma once

#include "args/functions.hpp"
#include "cuda/runtime/launch.cuh"
#include "kernels/array/lane.hpp"
#include "kernels/array/reduction.hpp"

namespace frit::cuda {

__device__ inline bool any_lane(bool mask) { return mask; }

// These are long, and seldom reached, so one copy serves all of a thread's elements.
#define FRIT_OUT_OF_LINE(name)                            \
  template <class T, class... Others>                     \
  __device__ __noinline__ T name(T x, Others... others) { \
    return ::name(x, others...);                          \
  }
FRIT_OUT_OF_LINE(fmod)
FRIT_OUT_OF_LINE(expm1)
FRIT_OUT_OF_LINE(log10)
FRIT_OUT_OF_LINE(asin)
FRIT_OUT_OF_LINE(acos)
FRIT_OUT_OF_LINE(atan)
FRIT_OUT_OF_LINE(sinh)
FRIT_OUT_OF_LINE(cosh)
FRIT_OUT_OF_LINE(asinh)
FRIT_OUT_OF_LINE(acosh)
FRIT_OUT_OF_LINE(atanh)
FRIT_OUT_OF_LINE(atan2)
FRIT_OUT_OF_LINE(hypot)
#undef FRIT_OUT_OF_LINE

/// CUDA's own is inexact for some powers of two.
template <class T>
__device__ __noinline__ T log2(T x) {
  int exponent = 0;
  return ::frexp(x, &exponent) == T(0.5) ? T(exponent - 1) : ::log2(x);
}

#pragma push_macro("FRIT_ANYWHERE")
#undef FRIT_ANYWHERE
#define FRIT_ANYWHERE __device__ __forceinline__
#include "kernels/array/functions.inl"

#include "kernels/array/folds.inl"
#pragma pop_macro("FRIT_ANYWHERE")

}  // namespace frit::cuda
