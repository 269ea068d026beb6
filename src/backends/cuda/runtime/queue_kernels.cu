#include <algorithm>

#include "cuda/runtime/queue_kernels.hpp"
#include "cuda/runtime/toolkit.hpp"

namespace frit::cuda {
namespace {

constexpr int kHopperPtx = 90;

/// It is launched without overlap, so it need not wait for the previous grid.
__global__ void increment_word(unsigned long long* word) { atomicAdd(word, 1); }

}  // namespace

bool is_built_for_ampere() { return std::max({__CUDA_ARCH_LIST__}) < 10 * kHopperPtx; }

bool loaded_code_waits() {
  // All kernels but Hopper's own are built for the same architectures, so one speaks for all.
  cudaFuncAttributes loaded{};
  check(cudaFuncGetAttributes(&loaded, increment_word), "load a kernel");
  return loaded.ptxVersion >= kHopperPtx;
}

void enqueue_increment(cudaStream_t stream, uint64_t* word) {
  void* arguments[] = {&word};
  check(cudaLaunchKernel(increment_word, 1, 1, arguments, 0, stream), "launch a kernel");
}

}  // namespace frit::cuda
