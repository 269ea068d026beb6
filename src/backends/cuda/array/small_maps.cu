// The general engine has the code of every function. In a decode step that has left the caches, and the way through it
// takes longer than the work. These kernels have one function each, and a thread owns one element.
#include "cuda/array/small_maps.hpp"

#include "cuda/array/math.cuh"
#include "cuda/runtime/launch.cuh"

namespace frit::cuda {
namespace {

constexpr int kOperands = 3;

template <Function kFunction>
struct SmallMap {
  __device__ void operator()(unsigned i) const {
    const auto at = [&](int k) { return data[k] + i / width * strides[k][1] + i % width * strides[k][0]; };
    const auto b = kernels::load<float>(at(2));
    kernels::store(at(0), apply<kFunction>(kernels::load<float>(at(1)), b, b));
  }

  std::byte* data[kOperands];
  int64_t strides[kOperands][2];
  unsigned width;
};

template <Function kFunction>
bool plan_if(const kernels::Map& map, PlanBuilder& plan) {
  if (map.function != kFunction) return false;
  plan.launch([walk = map.walk, places = map.places()](const Run& run) {
    SmallMap<kFunction> body{{}, {}, unsigned(walk.sizes[0])};
    for (int k = 0; k < kOperands; ++k) {
      body.data[k] = run.data(places[k]) + walk.origins[k];
      std::copy_n(walk.byte_strides[k], 2, body.strides[k]);
    }
    Loop::launch(run, walk.elements(), body);
  });
  return true;
}

}  // namespace

bool plan_small_map(const kernels::Map& map, PlanBuilder& plan) {
  constexpr int64_t kMaxElements = 1 << 18;
  if (map.count() != kOperands || map.dtype != DType::f32 || map.walk.rank > 2 || map.walk.elements() > kMaxElements)
    return false;
  for (int k = 0; k < kOperands; ++k) {
    if (map.numbers[k] || map.dtypes[k] != DType::f32) return false;
  }
  return plan_if<Function::multiply>(map, plan) || plan_if<Function::sigmoid_mul>(map, plan);
}

}  // namespace frit::cuda
