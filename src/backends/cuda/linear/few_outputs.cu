// A small matrix, such as a router, in f32. With a few tokens, a block owns one output of one token, so even a hundred
// rows are read by all multiprocessors at once. With more, a warp owns eight outputs of eight tokens, and a lane some
// of their columns.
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
  /// `squares` are the token's.
  __device__ void write(const Products& p, int token, float product, float squares) const {
    const float scale = p.norm_weight ? rsqrtf(squares / p.columns + p.eps) : 1;
    matrix->y[token].set(row, product * scale + (matrix->bias ? matrix->bias[row] : 0));
  }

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
    if (threadIdx.x == 0) output.write(p, token, sums.x, sums.y);
  }
}

constexpr int kSide = 8;
constexpr int kWarps = kThreads / kWarp;

/// Each lane has `kCount` sums of its own. It is left with those of all lanes, for a 32nd of them.
template <int kCount>
__device__ __forceinline__ void sum_and_deal(float (&sums)[kCount]) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const int half = kCount * distance / kWarp;
    const bool is_upper = (lane() & distance) != 0;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      if (i < half)
        sums[i] = (is_upper ? sums[half + i] : sums[i]) + shuffle_xor(is_upper ? sums[i] : sums[half + i], distance);
    }
  }
}

/// The tokens and the norm's weight are f32. `ways` neighbouring warps share a tile's columns.
template <DType kDType>
__global__ __launch_bounds__(kThreads) void multiply_output_tiles(const __grid_constant__ Products p, int outputs,
                                                                  int ways) {
  // Two products and the squares of their token, for each lane.
  __shared__ float3 of_warps[kWarps][kWarp];
  const int warp = warp_number();
  const int across = (outputs + kSide - 1) / kSide;
  const int tile = (blockIdx.x * kWarps + warp) / ways;
  // The warps of a block share as many rows as they can, through the first-level cache.
  const int first_token = (tile / (2 * across) * 2 + tile % 2) * kSide;
  const int first_output = tile / 2 % across * kSide;
  const std::byte* rows[2][kSide];
#pragma unroll
  for (int i = 0; i < kSide; ++i) {
    rows[0][i] = p.x[::min(first_token + i, p.tokens - 1)].data;
    rows[1][i] = Output(p, ::min(first_output + i, outputs - 1)).weights().data;
  }
  wait_for_previous_grid();
  float sums[kSide * kSide] = {};
  float squares[kSide] = {};
#pragma unroll 1
  for (int column = 4 * (warp % ways * kWarp + lane()); column < p.columns; column += 4 * ways * kWarp) {
    float4 x[kSide];
    float4 weights[kSide];
    const float4 factors = load_four<DType::f32>(p.norm_weight.data, column);
#pragma unroll
    for (int i = 0; i < kSide; ++i)
      x[i] = load_four<DType::f32>(rows[0][i], column), weights[i] = load_four<kDType>(rows[1][i], column);
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      const auto add = [](float& sum, float4 a, float4 b) {
        sum = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
      };
      const float4 scaled{x[i].x * factors.x, x[i].y * factors.y, x[i].z * factors.z, x[i].w * factors.w};
      add(squares[i], x[i], x[i]);
#pragma unroll
      for (int j = 0; j < kSide; ++j) add(sums[i * kSide + j], scaled, weights[j]);
    }
  }
  sum_and_deal(sums);
  float3 own{sums[0], sums[1]};
#pragma unroll
  for (int i = 0; i < kSide; ++i) {
    if (const float all = reduce_lanes(squares[i], Add()); lane() / 4 == i) own.z = all;
  }
  of_warps[warp][lane()] = own;
  __syncthreads();
  const int token = first_token + lane() / 4;
  if (warp % ways > 0 || token >= p.tokens) return;
  for (int way = 1; way < ways; ++way) {
    const float3 other = of_warps[warp + way][lane()];
    own = {own.x + other.x, own.y + other.y, own.z + other.z};
  }
  for (int i = 0, number = first_output + lane() % 4 * 2; i < 2 && number < outputs; ++i, ++number)
    Output(p, number).write(p, token, i == 0 ? own.x : own.y, own.z);
}

void plan_output_tiles(const Projection& call, int outputs, PlanBuilder& plan) {
  const DType dtype = call.matrices[0].weight.dtype();
  const auto kernel = dtype == DType::f32   ? multiply_output_tiles<DType::f32>
                      : dtype == DType::f16 ? multiply_output_tiles<DType::f16>
                                            : multiply_output_tiles<DType::bf16>;
  const int64_t tiles = round_up(ceil_div(call.tokens(), kSide), 2) * ceil_div(outputs, kSide);
  int ways = 1;
  while (ways < kWarps && 2 * ways * tiles <= kWarps * Gpu::of(plan).multiprocessors()) ways *= 2;
  plan.launch([=](const Run& run) {
    launch(run, kernel, {ceil_div(tiles * ways, kWarps), kThreads}, Products::bind(run, call), outputs, ways);
  });
}

}  // namespace

bool plan_few_outputs(const Projection& given, PlanBuilder& plan) {
  constexpr int64_t kMaxOutputs = 520;
  constexpr int64_t kMaxTokens = 1024;
  constexpr int64_t kMaxColumns = 1 << 16;
  if (given.epilogue != Epilogue::store || has_narrow_weights(given)) return false;
  int64_t outputs = 0;
  for (const auto& [weight, bias, y] : given.matrices) {
    if (is_block(weight.dtype()) || !fits_vec8(weight)) return false;
    outputs += weight.size(0);
  }
  if (outputs > kMaxOutputs || given.x.size(-1) == 0 || given.x.size(-1) > kMaxColumns) return false;
  const bool is_tiled = given.tokens() > kFewRows;
  // With more, or with no norm to save, cuBLASLt is quicker.
  if (is_tiled && (given.tokens() > kMaxTokens || !given.norm_weight)) return false;
  if (is_tiled && (given.x.dtype() != DType::f32 || given.norm_weight.dtype() != DType::f32)) return false;
  const Gpu& gpu = Gpu::of(plan);
  Projection call = with_staged_inputs(given, plan);
  for (Projection::Matrix& matrix : call.matrices) matrix.y = ops::output_rows(plan, matrix.y);
  if (is_tiled) {
    plan_output_tiles(call, outputs, plan);
    return true;
  }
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
