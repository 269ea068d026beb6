// The elementwise engine. A thread owns a thread tile of one line. One kernel for each type and arity holds every
// function and every dtype, behind branches that all threads take alike: that costs a few instructions for 16 elements,
// and keeps the module small.
#pragma once

#include "cuda/array/elementwise.hpp"
#include "cuda/array/math.cuh"
#include "cuda/array/thread_tile.cuh"

namespace frit::cuda {

/// A walk of one line. It is a tenth of the size, which makes a launch quicker.
struct Line {
  static constexpr int rank = 1;
  static constexpr int64_t lines = 1;

  explicit Line(const kernels::Walk& walk) : sizes{walk.sizes[0]} {
    for (int k = 0; k < kMaxOperands; ++k) steps[k] = walk.byte_strides[k][0];
  }
  static bool covers(const kernels::Walk& walk) {
    return walk.rank == 1 && std::ranges::all_of(walk.origins, [](int64_t origin) { return origin == 0; });
  }

  template <int kCount>
  __device__ void locate(int64_t /*line*/, int64_t i, int64_t (&offsets)[kCount]) const {
    for (int k = 0; k < kCount; ++k) offsets[k] = i * steps[k];
  }

  int64_t sizes[1];
  int64_t steps[kMaxOperands];
};

template <class Walk>
struct MapCall {
  Walk walk;
  std::byte* data[kMaxOperands];
  Layout layouts[kMaxOperands];
  Function function;
  /// 2^spread neighbouring threads interleave their groups over one chunk of a line. The next threads take the same
  /// chunk of 2^rows lines, which keeps whole sectors in use where an operand is transposed.
  int spread;
  int rows;
  int64_t chunks;
};

template <Function kFunction, int kArity, class T, int kCount>
__device__ bool try_function(Function function, T (&values)[kArity][kCount]) {
  if constexpr (kArityOf<kFunction> == kArity && kIsDefinedFor<kFunction, T>) {
    if (function != kFunction) return false;
    FRIT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      values[0][i] = apply<kFunction>(values[0][i], values[kArity > 1][i], values[kArity - 1][i]);
    }
    return true;
  }
  return false;
}

template <int... kAll>
__device__ void apply_to_all(Function function, auto& values, std::integer_sequence<int, kAll...>) {
  (try_function<Function{kAll}>(function, values) || ...);
}

template <class T, int kArity, class Walk>
__global__ __launch_bounds__(kTileThreads, kArity == 1 ? 5
                                           : kArity == 2
                                               ? 4
                                               : 3) void map_patches(const __grid_constant__ MapCall<Walk> call) {
  const int64_t thread = int64_t{blockIdx.x} * kTileThreads + threadIdx.x;
  const int64_t tile = thread >> call.spread >> call.rows;
  const int64_t band = call.walk.rank == 1 ? 0 : kernels::quotient(tile, call.chunks);
  const int64_t line = (band << call.rows) + (threadIdx.x >> call.spread & ((1 << call.rows) - 1));
  const int64_t first =
      (((tile - band * call.chunks) * kGroups << call.spread) + (threadIdx.x & ((1 << call.spread) - 1))) * kGroupOf<T>;
  int64_t offsets[1 + kArity];
  call.walk.locate(line, first, offsets);
  const auto present = Presence<T>::along(call.walk.sizes[0] - first, kGroupOf<T> << call.spread);
  wait_for_previous_grid();
  if (line >= call.walk.lines || present.bits == 0) return;

  ThreadTile<T> tiles[kArity];
  T values[kArity][kThreadTileOf<T>];
  FRIT_UNROLL
  for (int k = 1; k <= kArity; ++k) tiles[k - 1].fetch(call.layouts[k], call.data[k] + offsets[k], present);
  FRIT_UNROLL
  for (int k = 1; k <= kArity; ++k) tiles[k - 1].unpack(call.layouts[k], values[k - 1]);
  apply_to_all(call.function, values, std::make_integer_sequence<int, kernels::kFunctions>());
  ThreadTile<T>().template store<kArity == 1>(values[0], call.layouts[0], call.data[0] + offsets[0], present);
}

template <class Walk = kernels::Walk>
using MapKernel = void (*)(MapCall<Walk>);

template <class T, class Walk = kernels::Walk>
MapKernel<Walk> map_kernel(int arity) {
  return std::array{map_patches<T, 1, Walk>, map_patches<T, 2, Walk>, map_patches<T, 3, Walk>}[arity - 1];
}

/// Compiled in a file of their own, beside those for reals.
MapKernel<> integer_map_kernel(DType lane, int arity);

}  // namespace frit::cuda
