#include "cuda/hopper/tensor_map.hpp"

namespace frit::cuda {

bool is_walkable(const Tensor& x) {
  constexpr int64_t kMaxExtent = INT32_MAX - 256;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == 0 || x.size(axis) > kMaxExtent) return false;
    if (axis + 1 == x.rank() || x.size(axis) == 1 || is_block(x.dtype())) continue;
    if (x.stride(axis) < x.size(-1) || x.stride(axis) > kMaxExtent) return false;
  }
  return true;
}

CUtensorMap map_of(const Run& run, const Tensor& x, uint32_t tile_rows) {
  static const auto encode = [] {
    constexpr int kSinceVersion = 12000;
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kSinceVersion, cudaEnableDefault),
          "find cuTensorMapEncodeTiled");
    if (function == nullptr) fail(ErrorKind::runtime, "the driver has no cuTensorMapEncodeTiled");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  constexpr int kMaxAxes = 4;
  cuuint64_t extents[kMaxAxes];
  cuuint64_t strides[kMaxAxes];
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = x.rank() - 1 - i;
    extents[i] = x.size(axis);
    strides[i] = extents[i] > 1 ? x.byte_strides()[axis] : round_up(2 * x.size(-1), 16);
  }
  const cuuint32_t tile[kMaxAxes] = {kTileDepth, tile_rows, 1, 1};
  const cuuint32_t steps[kMaxAxes] = {1, 1, 1, 1};
  CUtensorMap map;
  const CUresult result = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, x.rank(), run.data(x), extents, strides + 1,
                                 tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) fail(ErrorKind::runtime, "CUDA cannot describe a tensor (error {})", int{result});
  return map;
}

}  // namespace frit::cuda
