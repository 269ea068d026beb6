// A thread owns one element.
#include "acme/args.hpp"

namespace acme::ops {
namespace {

constexpr int kThreads = 256;

__global__ void swish_kernel(const float* x, float* y, int64_t count, float beta) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) y[i] = x[i] / (1 + expf(-beta * x[i]));
}

const Kernel<Swish> swish("cuda", {DType::f32}, [](const Swish& op, PlanBuilder& plan) {
  if (!op.x.is_contiguous() || !op.y.is_contiguous()) return false;
  plan.launch([op](const Run& run) {
    const int64_t count = op.x.elements();
    swish_kernel<<<(count + kThreads - 1) / kThreads, kThreads, 0, run.stream()>>>(
        run.data<float>(op.x), run.data<float>(op.y), count, static_cast<float>(op.beta));
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) throw Error(ErrorKind::runtime, cudaGetErrorString(status));
  });
  return true;
});

}  // namespace
}  // namespace acme::ops
