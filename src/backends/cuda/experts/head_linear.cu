// head_linear for a few tokens, in f32. A warp owns eight rows of one head, and four lanes share each. The weights are
// few, so it is one short launch that counts, where grouped_matmul would take four.
#include "core/independent_rows.hpp"
#include "cuda/linear/blocks.cuh"
#include "kernels/experts.hpp"

namespace frit::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
constexpr int kRowLanes = kWarp / kPanelRows;
/// A layer of the grid has this many tokens.
constexpr int kTokens = 2;

struct HeadProducts {
  /// Each has a row for each head of each token.
  Rows x;
  Rows y;
  std::byte* weight;
  int64_t row_bytes;
  /// 0 unless the panels follow each other.
  int panel_bytes;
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
  for (int column = lane() % kRowLanes * kVec8; column < p.columns; column += kRowLanes * kVec8) {
    const Vec8 weights = weights_at(row, column);
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      const Vec8 x = load_vec8(Floats{p.x[place_of(token)].data, DType::f32} + column);
      for (int i = 0; i < kVec8; ++i) sums[token] = fmaf(weights[i], x[i], sums[token]);
    }
  }
#pragma unroll
  for (int token = 0; token < kTokens; ++token) {
    const float sum = reduce_lanes(sums[token], Add(), kRowLanes);
    if (lane() % kRowLanes == 0 && output < p.outputs && first_token + token < p.tokens)
      p.y[place_of(token)].set(output, sum);
  }
}

__global__ __launch_bounds__(kThreads, 2) void multiply_heads(const __grid_constant__ HeadProducts p) {
  const int panels_each = (p.outputs + kPanelRows - 1) / kPanelRows;
  const int first = threadIdx.x / kWarp * gridDim.x + blockIdx.x;
  trigger_next_launch();
  if (p.panel_bytes > 0 && first < p.heads * panels_each && lane() == 0)
    prefetch(p.weight + int64_t{first} * p.panel_bytes, p.panel_bytes);
  warm_up(p);
  grid_dependency_sync();
#pragma unroll 1
  for (int panel = first; panel < p.heads * panels_each; panel += kWarps * gridDim.x) {
    const int head = panel / panels_each;
    const int output = panel % panels_each * kPanelRows + lane() / kRowLanes;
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
  const int64_t panels = heads * ceil_div(outputs, kPanelRows);
  const int64_t row_bytes = weight.byte_strides()[0];
  const bool has_panels = outputs % kPanelRows == 0 && (weight.is_packed() || weight.is_contiguous());
  const Grid grid{.blocks = std::min<int64_t>(panels, Gpu::of(plan).multiprocessors()),
                  .threads = kThreads,
                  .layers = int(ceil_div(tokens, kTokens)),
                  .may_be_padded = true};
  plan.launch([=](const Run& run) {
    launch(run, multiply_heads, grid,
           {kernels::rows(run, x), kernels::rows(run, y), run.data(weight), row_bytes,
            has_panels ? int(kPanelRows * row_bytes) : 0, weight.dtype(), weight.is_packed(), int(tokens), int(heads),
            int(outputs), int(columns)});
  });
  return true;
}

const Kernel<ops::HeadLinear> head_linear(kWeights, plan_head_linear);

}  // namespace
}  // namespace frit::cuda
