// A block owns one output of one token, so even a matrix of a hundred rows is read by all multiprocessors at once.
#include "cuda/linear/few_outputs.hpp"
#include "cuda/linear/few_rows.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;

__global__ __launch_bounds__(kThreads) void multiply_few_outputs(const __grid_constant__ Products p) {
  const WeightMatrix& matrix = p.matrices[0];
  const auto weights_of = [&](int row) { return Floats{matrix.data + row * matrix.row_bytes, matrix.dtype}; };
  const int token = blockIdx.y;
  trigger_next_launch();
  if (const int row = blockIdx.x + threadIdx.x * gridDim.x; row < matrix.rows && token == 0)
    prefetch(weights_of(row).data, p.columns * kernels::float_bytes(matrix.dtype));
  if (p.norm_weight && blockIdx.x == 0 && threadIdx.x == kWarp)
    prefetch(p.norm_weight.data, p.columns * kernels::float_bytes(p.norm_weight.dtype));
  warm_up(p);
  grid_dependency_sync();
  for (int row = blockIdx.x; row < matrix.rows; row += gridDim.x) {
    // The product, and the input's squares.
    float2 sums{};
#pragma unroll 2
    for (int column = threadIdx.x * kVec8; column < p.columns; column += kThreads * kVec8) {
      const RawVec8 raw[] = {RawVec8(weights_of(row) + column), RawVec8(p.x[token] + column),
                             p.norm_weight ? RawVec8(p.norm_weight + column) : RawVec8()};
      const Vec8 weights = raw[0].as(matrix.dtype);
      const Vec8 x = raw[1].as(p.x.first.dtype);
      const Vec8 factors = raw[2].as(p.norm_weight.dtype);
      for (int i = 0; i < kVec8; ++i) {
        sums.x += weights[i] * (p.norm_weight ? x[i] * factors[i] : x[i]);
        sums.y += x[i] * x[i];
      }
    }
    sums = reduce_block(sums, [](float2 a, float2 b) { return float2{a.x + b.x, a.y + b.y}; });
    if (threadIdx.x > 0) continue;
    const float scale = p.norm_weight ? rsqrtf(sums.y / p.columns + p.eps) : 1;
    matrix.y[token].set(row, sums.x * scale + (matrix.bias ? matrix.bias[row] : 0));
  }
}

}  // namespace

bool plan_few_outputs(const Projection& given, PlanBuilder& plan) {
  constexpr int64_t kMaxOutputs = 512;
  constexpr int64_t kMaxColumns = 1 << 16;
  const Tensor& weight = given.matrices[0].weight;
  if (given.matrices.size() > 1 || given.epilogue != Epilogue::store || given.tokens() > kFewRows) return false;
  if (is_block(weight.dtype()) || has_narrow_weights(given) || !fits_vec8(weight)) return false;
  if (weight.size(0) > kMaxOutputs || weight.size(1) == 0 || weight.size(1) > kMaxColumns) return false;
  const Gpu& gpu = Gpu::of(plan);
  Projection call = with_staged_inputs(given, plan);
  call.matrices[0].y = ops::output_rows(plan, call.matrices[0].y);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(multiply_few_outputs), gpu.even_shared_bytes());
  // In a decode step it stands between mat-vecs, and so takes as much room as they do.
  const bool is_even = call.tokens() == 1;
  const Grid grid{.blocks = is_even ? gpu.multiprocessors() : weight.size(0),
                  .threads = kThreads,
                  .shared_bytes = is_even ? gpu.even_shared_bytes() : 0,
                  .layers = int(call.tokens()),
                  .is_even = is_even};
  plan.launch([=](const Run& run) { launch(run, multiply_few_outputs, grid, Products::bind(run, call)); });
  return true;
}

}  // namespace frit::cuda
