// The states that reductions carry. Each combines in either order.
#pragma once

#include "cuda/launch.cuh"

namespace frit::cuda {

struct Total {
  float value = 0;

  __device__ static Total of(float element, int64_t /*index*/) { return {element}; }
  __device__ Total operator()(Total a, Total b) const { return {a.value + b.value}; }
};

/// The first largest element. NaN is larger than anything.
struct Largest {
  float value = -kInfinity;
  int64_t index = INT64_MAX;

  __device__ static Largest of(float element, int64_t index) { return {element, index}; }
  __device__ Largest operator()(Largest a, Largest b) const {
    const bool a_nan = a.value != a.value;
    const bool b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan)) return a.index < b.index ? a : b;
    return a_nan || a.value > b.value ? a : b;
  }
};

}  // namespace frit::cuda
