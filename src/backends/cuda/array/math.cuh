// The shared formulas, on the single numbers that a thread holds.
#pragma once

#include "args/functions.hpp"
#include "cuda/runtime/launch.cuh"
#include "kernels/array/lane.hpp"
#include "kernels/array/reduction.hpp"

namespace frit::cuda {

__device__ inline bool any_lane(bool mask) { return mask; }

/// Long, and seldom reached, so one copy serves all of a thread's elements.
template <class T>
__device__ __noinline__ T fmod(T a, T b) {
  return ::fmod(a, b);
}

#pragma push_macro("FRIT_ANYWHERE")
#undef FRIT_ANYWHERE
#define FRIT_ANYWHERE __device__ __forceinline__
#include "kernels/array/functions.inl"

#include "kernels/array/folds.inl"
#pragma pop_macro("FRIT_ANYWHERE")

}  // namespace frit::cuda
