#include "cuda/array/map.cuh"

namespace frit::cuda {

MapKernel<> integer_map_kernel(DType lane, int arity) {
  if (lane == DType::i32) return map_kernel<int32_t>(arity);
  return lane == DType::i64 ? map_kernel<int64_t>(arity) : map_kernel<uint64_t>(arity);
}

}  // namespace frit::cuda
