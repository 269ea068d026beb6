// Launching kernels, and what most of them are made of.
#pragma once

#include <utility>

#include "cuda/runtime/runtime.hpp"
#include "kernels/array/walk.hpp"

namespace frit::cuda {

using kernels::Floats;
using kernels::kInfinity;
using kernels::quotient;
using kernels::Rows;

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
/// A grid has at most this many blocks. A kernel loops over it if memory could hold more work.
inline constexpr int64_t kMaxBlocks = INT32_MAX;

// On Hopper a launch begins while the one before it still runs. So every kernel calls `grid_dependency_sync` before it
// reads or writes global memory, and in every block, which makes the order hold through a whole chain. Only packed
// weights may be read sooner, as they never change and nothing overlaps their packing, and what merely steers a
// prefetch or makes a guess that is checked after the wait.

__device__ inline void trigger_next_launch() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline void grid_dependency_sync() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ inline void wait_for_previous_grid() {
  trigger_next_launch();
  grid_dependency_sync();
}

__device__ inline uint32_t shared_address(const void* at) { return __cvta_generic_to_shared(at); }

/// A line of the caches. Asynchronous copies are quickest if each fills a line of shared memory: 16 bytes off, a stream
/// of dense weights takes 8% longer.
inline constexpr int kLineBytes = 128;

/// What lies at an offset in the block's dynamic shared memory, which starts a line.
template <class T = std::byte>
__device__ T* block_memory(int offset = 0) {
  extern __shared__ __align__(kLineBytes) std::byte block_storage[];
  return reinterpret_cast<T*>(block_storage + offset);
}

/// Asks the second-level cache for what lies at an address.
__device__ inline void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

/// The same for many bytes, where the GPU can. Both are multiples of 16.
__device__ inline void prefetch(const std::byte* at, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(bytes));
#endif
}

/// A policy for the second-level cache: what `passes_through` it should not push out what is read again.
__device__ inline uint64_t cache_policy(bool passes_through = true) {
  uint64_t policy;
  if (passes_through) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

/// Brings a kernel's parameters into the constant cache, which would otherwise miss line by line after the wait.
template <class Parameters>
__device__ void warm_up(const Parameters& parameters) {
  constexpr int kLineWords = 16;
  int bits = 0;
#pragma unroll
  for (int i = 0; i < sizeof parameters / 4; i += kLineWords) bits |= reinterpret_cast<const int*>(&parameters)[i];
  if (bits == 0) __nanosleep(0);
}

/// Counts a block in, and gives how many came before. Between two barriers, it orders the block's memory with theirs.
__device__ inline int arrive(int* counter) {
  int before;
  asm volatile("atom.add.acq_rel.gpu.s32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}

/// An index that is being loaded. Nothing waits for it until `get`, and the first-level cache keeps no copy.
class PendingIndex {
 public:
  __device__ explicit PendingIndex(int value = 0) : low_(value) {}
  __device__ PendingIndex(kernels::Indices from, int64_t i) : is_wide_(from.wide) {
    const int* words = reinterpret_cast<const int*>(from.data) + (from.wide ? 2 * i : i);
    low_ = __ldcg(words);
    high_ = __ldcg(words + from.wide);
  }
  __device__ int64_t get() const { return is_wide_ ? int64_t{high_} << 32 | uint32_t(low_) : low_; }

 private:
  int low_ = 0;
  int high_ = 0;
  bool is_wide_ = false;
};

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
  int layers = 1;  ///< the grid's extent in y
  bool may_overlap = true;
  /// It takes half of every multiprocessor.
  bool is_even = false;
  /// Its kernel leaves further blocks idle, and one block has at most half of a multiprocessor's registers.
  bool may_be_padded = false;
  /// It is attention or the delta rule in a decode step, which take long and leave memory idle.
  bool is_mixer = false;
};

void launch_kernel(const Run& run, const void* kernel, Grid grid, void** arguments);

template <class... Parameters>
void launch(const Run& run, void (*kernel)(Parameters...), Grid grid,
            const std::type_identity_t<Parameters>&... arguments) {
  void* addresses[] = {const_cast<Parameters*>(&arguments)...};
  launch_kernel(run, reinterpret_cast<const void*>(kernel), grid, addresses);
}

template <class Body>
__global__ void for_each_index(int64_t count, const __grid_constant__ Body body) {
  wait_for_previous_grid();
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += int64_t{gridDim.x} * blockDim.x) {
    body(i);
  }
}

/// One thread calls `body(i)` for each i below `count`.
struct Loop {
  template <class Body>
  static void launch(const Run& run, int64_t count, const Body& body) {
    constexpr int kThreads = 256;
    cuda::launch(run, for_each_index<Body>,
                 {.blocks = ceil_div(count, kThreads), .threads = kThreads, .may_be_padded = true}, count, body);
  }
};

inline constexpr float kLog2E = 1.44269504F;

/// Within 2 units in the last place. A result below the normal range is 0.
__device__ inline float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// Within 1 unit in the last place, for an `x` and a result in the normal range.
__device__ inline float reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ inline int lane() { return threadIdx.x % kWarp; }

/// The compiler knows that all lanes have the same, and so keeps what follows from it in uniform registers.
__device__ inline int warp_number() { return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0); }

struct Add {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// It ignores NaN.
struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class T>
__device__ T shuffle_xor(T value, int distance, unsigned lanes = kAllLanes) {
  static_assert(sizeof(T) % 4 == 0);
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof value);
  for (uint32_t& word : words) word = __shfl_xor_sync(lanes, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

/// Over each aligned group of `width` lanes. They all get the result. `combine` must commute.
template <class T, class Combine>
__device__ T reduce_lanes(T value, Combine combine, int width = kWarp, unsigned lanes = kAllLanes) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < width) value = combine(value, shuffle_xor(value, distance, lanes));
  }
  return value;
}

/// Over a block whose size is a power of two. All threads get the result.
template <class T, class Combine>
__device__ T reduce_block(T value, Combine combine) {
  __shared__ alignas(T) std::byte storage[kWarp * sizeof(T)];
  T* of_warps = reinterpret_cast<T*>(storage);
  value = reduce_lanes(value, combine);
  const int warps = blockDim.x / kWarp;
  if (warps == 1) return value;
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  return reduce_lanes(of_warps[threadIdx.x & (warps - 1)], combine, warps);
}

}  // namespace frit::cuda
