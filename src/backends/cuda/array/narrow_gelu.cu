// GELU of 16-bit floats. At two bytes a value, the general engine's instructions would be the limit and not memory, so
// this has the dtype built in, and takes the hardware's quick reciprocal and exponential. A thread owns a few vectors
// of one line.
#include "cuda/array/narrow_gelu.hpp"

#include "cuda/array/math.cuh"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kAtOnce = 4;
constexpr int kChunk = kThreads * kAtOnce * kVec8;

struct Lines {
  kernels::Walk walk;
  /// The output, the input and the bias, which may be absent.
  std::byte* data[3];
  int64_t chunks;
};

struct QuickMath {
  __device__ static float reciprocal(float x) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
  }
  /// Of a number below 1. The power is found too large at first, where it is still a normal number.
  __device__ static float power_of_e(float x) { return power_of_two(x * kLog2E + 8) * 0x1p-8F; }
};

template <bool kTanh>
__device__ float quick_gelu(float x) {
  if (kTanh) {
    const float power = QuickMath::power_of_e(-fabsf(gelu_logit(x)));
    return (x < 0 ? x * power : x) * QuickMath::reciprocal(1 + power);
  }
  return gelu_from_erfc<QuickMath>(x);
}

template <DType kDType, bool kTanh>
__global__ __launch_bounds__(kThreads, 8) void gelu_of_lines(const __grid_constant__ Lines lines) {
  const int64_t line = quotient(blockIdx.x, lines.chunks);
  const int64_t first = (blockIdx.x - line * lines.chunks) * kChunk + threadIdx.x * kVec8;
  const int left = ::min(lines.walk.sizes[0] - first, int64_t{kChunk});
  int64_t offsets[3];
  lines.walk.locate(line, first, offsets);
  const auto at = [&](int operand, int k) {
    return Floats{lines.data[operand] + offsets[operand], kDType} + k * kThreads * kVec8;
  };
  wait_for_previous_grid();
  RawVec8 raw[kAtOnce][2];
#pragma unroll
  for (int k = 0; k < kAtOnce; ++k) {
    if (k * kThreads * kVec8 < left) raw[k][0] = RawVec8(at(1, k));
    if (k * kThreads * kVec8 < left && lines.data[2] != nullptr) raw[k][1] = RawVec8(at(2, k));
  }
#pragma unroll
  for (int k = 0; k < kAtOnce; ++k) {
    if (k * kThreads * kVec8 >= left) break;
    Vec8 values = raw[k][0].as(kDType);
    const Vec8 bias = raw[k][1].as(kDType);
#pragma unroll
    for (int i = 0; i < kVec8; ++i)
      values[i] = quick_gelu<kTanh>(lines.data[2] != nullptr ? values[i] + bias[i] : values[i]);
    store_vec8(at(0, k), values);
  }
}

}  // namespace

bool plan_narrow_gelu(const kernels::Map& map, PlanBuilder& plan) {
  const bool is_tanh = map.function == Function::gelu_tanh || map.function == Function::bias_gelu_tanh;
  if (!is_tanh && map.function != Function::gelu && map.function != Function::bias_gelu) return false;
  const DType dtype = map.dtypes[0];
  const kernels::Walk& walk = map.walk;
  if ((dtype != DType::f16 && dtype != DType::bf16) || walk.sizes[0] % kVec8 != 0 || walk.sizes[0] < kThreads * kVec8)
    return false;
  for (int k = 0; k < map.count(); ++k) {
    if (map.numbers[k] || map.dtypes[k] != dtype || walk.byte_strides[k][0] != info(dtype).bytes) return false;
    if ((ops::address_bits(map.operands[k]) | stride_bits(walk, k, 1)) % kVec8Alignment != 0) return false;
  }
  const auto kernel = dtype == DType::f16
                          ? (is_tanh ? gelu_of_lines<DType::f16, true> : gelu_of_lines<DType::f16, false>)
                          : (is_tanh ? gelu_of_lines<DType::bf16, true> : gelu_of_lines<DType::bf16, false>);
  plan.launch([kernel, walk, places = map.places()](const Run& run) {
    const int64_t chunks = ceil_div(walk.sizes[0], kChunk);
    launch(run, kernel, {walk.lines * chunks, kThreads},
           {walk, {run.data(places[0]), run.data(places[1]), run.data(places[2])}, chunks});
  });
  return true;
}

}  // namespace frit::cuda
