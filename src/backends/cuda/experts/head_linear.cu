// head_linear for a few tokens, in f32. A few neighbouring lanes share each row of the weights. The weights are
// few, so it is one short launch that counts, where grouped_matmul would take four.
#include "core/independent_rows.hpp"
#include "cuda/linear/blocks.cuh"
#include "kernels/experts.hpp"

namespace frit::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
/// A layer of the grid has this many tokens.
constexpr int kTokens = 2;

struct HeadProducts {
  /// Each has a row for each head of each token.
  Rows x;
  Rows y;
  std::byte* weight;
  int64_t row_bytes;
  /// What each block asks the cache for, or 0 if the rows do not follow each other.
  int share_bytes;
  /// A power of two.
  int row_lanes;
  DType dtype;
  /// Otherwise it is dense.
  bool is_packed;
  int tokens;
  int heads;
  int outputs;
  int columns;
};

/// `weights_at(row, column)` gives eight of them.
__device__ __forceinline__ void multiply_row(const HeadProducts& p, int head, int output, const auto& weights_at) {
  const int first_token = blockIdx.y * kTokens;
  const auto place_of = [&](int token) { return ::min(first_token + token, p.tokens - 1) * p.heads + head; };
  const int row = head * p.outputs + ::min(output, p.outputs - 1);
  float sums[kTokens] = {};
#pragma unroll 4
  for (int column = lane() % p.row_lanes * kVec8; column < p.columns; column += p.row_lanes * kVec8) {
    const Vec8 weights = weights_at(row, column);
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      const Vec8 x = load_vec8(Floats{p.x[place_of(token)].data, DType::f32} + column);
      for (int i = 0; i < kVec8; ++i) sums[token] = fmaf(weights[i], x[i], sums[token]);
    }
  }
#pragma unroll
  for (int token = 0; token < kTokens; ++token) {
    const float sum = reduce_lanes(sums[token], Add(), p.row_lanes);
    if (lane() % p.row_lanes == 0 && output < p.outputs && first_token + token < p.tokens)
      p.y[place_of(token)].set(output, sum);
  }
}

__global__ __launch_bounds__(kThreads, 2) void multiply_heads(const __grid_constant__ HeadProducts p) {
  const int warp_rows = kWarp / p.row_lanes;
  const int tasks_each = (p.outputs + warp_rows - 1) / warp_rows;
  trigger_next_launch();
  if (p.share_bytes > 0 && threadIdx.x == 0 && blockIdx.y == 0 &&
      (blockIdx.x + 1) * int64_t{p.share_bytes} <= p.row_bytes * p.heads * p.outputs)
    prefetch(p.weight + int64_t{blockIdx.x} * p.share_bytes, p.share_bytes);
  warm_up(p);
  grid_dependency_sync();
#pragma unroll 1
  for (int task = threadIdx.x / kWarp * gridDim.x + blockIdx.x; task < p.heads * tasks_each;
       task += kWarps * gridDim.x) {
    const int head = task / tasks_each;
    const int output = task % tasks_each * warp_rows + lane() / p.row_lanes;
    if (!p.is_packed) {
      multiply_row(p, head, output, [&](int row, int column) {
        return load_vec8(Floats{p.weight + row * p.row_bytes, p.dtype} + column);
      });
      continue;
    }
    with_format(p.dtype, [&]<class Format>(Format) {
      multiply_row(p, head, output, [&](int row, int column) {
        return dequantise_vec8<Format>(p.weight, p.row_bytes, /*is_packed=*/true, row, column);
      });
    });
  }
}

bool plan_head_linear(const ops::HeadLinear& op, PlanBuilder& plan) {
  constexpr int64_t kMaxColumns = 1 << 12;
  constexpr int64_t kMaxRows = 1 << 24;
  const int64_t tokens = op.x.size(0);
  const int64_t heads = op.x.size(1);
  const int64_t columns = op.x.size(2);
  const int64_t outputs = op.y.size(2);
  if (tokens > kIndependentRows || columns == 0 || columns % kVec8 != 0 || columns > kMaxColumns) return false;
  if (heads * outputs > kMaxRows || (is_block(op.weight.dtype()) && !op.weight.is_packed())) return false;
  const Tensor x = ops::input_rows(plan, ops::widened(plan, op.x), kVec8Alignment);
  const Tensor weight = kernels::stacked_weights(plan, op.weight, kVec8Alignment);
  const Tensor y = ops::output_rows(plan, op.y);
  const int64_t row_bytes = weight.byte_strides()[0];
  const int blocks = Gpu::of(plan).multiprocessors();
  // As many as can all work at once.
  int row_lanes = kWarp / kPanelRows;
  while (row_lanes < kWarp && 2 * row_lanes * heads * outputs <= blocks * kThreads) row_lanes *= 2;
  constexpr int64_t kMostShareBytes = 64 << 10;
  const int share_bytes = weight.is_packed() || weight.is_contiguous()
                              ? std::min(heads * outputs * row_bytes / blocks / 16 * 16, kMostShareBytes)
                              : 0;
  const Grid grid{
      .blocks = blocks, .threads = kThreads, .layers = int(ceil_div(tokens, kTokens)), .may_be_padded = true};
  plan.launch([=](const Run& run) {
    launch(run, multiply_heads, grid,
           {kernels::rows(run, x), kernels::rows(run, y), run.data(weight), row_bytes, share_bytes, row_lanes,
            weight.dtype(), weight.is_packed(), int(tokens), int(heads), int(outputs), int(columns)});
  });
  return true;
}

const Kernel<ops::HeadLinear> head_linear(kWeights, plan_head_linear);

}  // namespace
}  // namespace frit::cuda
