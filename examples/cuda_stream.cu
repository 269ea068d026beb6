// frit between two kernels of a CUDA program: on that program's memory, and in the order of its stream.
#include <frit/frit.h>

#include <cstdio>

constexpr int64_t kWidth = 4;

__global__ void fill(float* x) { x[threadIdx.x] = threadIdx.x + 1; }
__global__ void negate(float* x) { x[threadIdx.x] = -x[threadIdx.x]; }

int main() {
  float* data = nullptr;
  void* workspace = nullptr;
  cudaStream_t own = nullptr;
  cudaMalloc(&data, kWidth * sizeof(float));
  cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);

  frit_tensor* x = nullptr;
  frit_stream* stream = nullptr;
  frit_plan* plan = nullptr;
  size_t bytes = 0;
  if (frit_stream_borrow("cuda:0", own, &stream) ||
      frit_tensor_borrow(data, {&kWidth, 1}, nullptr, FRIT_F32, "cuda:0", &x) ||
      frit_rms_norm_plan(x, nullptr, 1e-6, x, &bytes, &plan)) {
    return std::puts(frit_last_error()), 1;
  }
  cudaMalloc(&workspace, bytes);

  fill<<<1, kWidth, 0, own>>>(data);
  if (frit_plan_run(plan, workspace, bytes, stream)) return std::puts(frit_last_error()), 1;
  negate<<<1, kWidth, 0, own>>>(data);

  float values[kWidth];
  cudaMemcpyAsync(values, data, sizeof values, cudaMemcpyDeviceToHost, own);
  if (cudaStreamSynchronize(own) != cudaSuccess) return 1;
  for (const float value : values) std::printf("%.4f\n", value);
  frit_plan_destroy(plan);
  frit_tensor_destroy(x);
  frit_stream_destroy(stream);
}
