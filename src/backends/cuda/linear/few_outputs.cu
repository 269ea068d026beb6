// A block owns one output of one token, so even a matrix of a hundred rows is read by all multiprocessors at once.
#include "cuda/linear/few_outputs.hpp"
#include "cuda/linear/few_rows.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;

/// One of the rows of all matrices.
struct Output {
  __device__ Output(const Products& p, int number) : row(number) {
    for (matrix = p.matrices; row >= matrix->rows; ++matrix) row -= matrix->rows;
  }
  __device__ Floats weights() const { return {matrix->data + row * matrix->row_bytes, matrix->dtype}; }

  const WeightMatrix* matrix;
  int row;
};

__global__ __launch_bounds__(kThreads) void multiply_few_outputs(const __grid_constant__ Products p, int outputs) {
  const DType dtype = p.matrices[0].dtype;
  const int token = blockIdx.y;
  trigger_next_launch();
  if (const int number = blockIdx.x + threadIdx.x * gridDim.x; number < outputs && token == 0)
    prefetch(Output(p, number).weights().data, p.columns * kernels::float_bytes(dtype));
  if (p.norm_weight && blockIdx.x == 0 && threadIdx.x == kWarp)
    prefetch(p.norm_weight.data, p.columns * kernels::float_bytes(p.norm_weight.dtype));
  warm_up(p);
  grid_dependency_sync();
  for (int number = blockIdx.x; number < outputs; number += gridDim.x) {
    const Output output(p, number);
    // The product, and the input's squares.
    float2 sums{};
#pragma unroll 2
    for (int column = threadIdx.x * kVec8; column < p.columns; column += kThreads * kVec8) {
      const RawVec8 raw[] = {RawVec8(output.weights() + column), RawVec8(p.x[token] + column),
                             p.norm_weight ? RawVec8(p.norm_weight + column) : RawVec8()};
      const Vec8 weights = raw[0].as(dtype);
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
    const WeightMatrix& matrix = *output.matrix;
    matrix.y[token].set(output.row, sums.x * scale + (matrix.bias ? matrix.bias[output.row] : 0));
  }
}

}  // namespace

bool plan_few_outputs(const Projection& given, PlanBuilder& plan) {
  constexpr int64_t kMaxOutputs = 520;
  constexpr int64_t kMaxColumns = 1 << 16;
  if (given.epilogue != Epilogue::store || given.tokens() > kFewRows || has_narrow_weights(given)) return false;
  int64_t outputs = 0;
  for (const auto& [weight, bias, y] : given.matrices) {
    if (is_block(weight.dtype()) || !fits_vec8(weight)) return false;
    outputs += weight.size(0);
  }
  if (outputs > kMaxOutputs || given.x.size(-1) == 0 || given.x.size(-1) > kMaxColumns) return false;
  const Gpu& gpu = Gpu::of(plan);
  Projection call = with_staged_inputs(given, plan);
  for (Projection::Matrix& matrix : call.matrices) matrix.y = ops::output_rows(plan, matrix.y);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(multiply_few_outputs), gpu.even_shared_bytes());
  // In a decode step it stands between mat-vecs, and so takes as much room as they do.
  const bool is_even = call.tokens() == 1;
  const Grid grid{.blocks = is_even ? gpu.multiprocessors() : outputs,
                  .threads = kThreads,
                  .shared_bytes = is_even ? gpu.even_shared_bytes() : 0,
                  .layers = int(call.tokens()),
                  .is_even = is_even};
  plan.launch([=](const Run& run) { launch(run, multiply_few_outputs, grid, Products::bind(run, call), outputs); });
  return true;
}

}  // namespace frit::cuda
