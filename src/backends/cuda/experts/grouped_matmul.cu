// Products whose rows are grouped by expert. Packed and 16-bit weights go to the tensor cores.
//
// In the kernel here, which takes everything else, a block owns a tile of up to four rows by one panel of eight
// outputs. Its threads share the depth as they do in `dequantise`, so that a warp reads whole lines of a packed panel.
#include "args/ops/pack.hpp"
#include "cuda/experts/grouped_matmul_hopper.hpp"
#include "cuda/linear/blocks.cuh"
#include "cuda/linear/projection.hpp"

namespace frit::cuda {
namespace {

constexpr int kHeight = 4;
constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
/// From this many rows for each expert on, it pays to pack the weights first.
constexpr int64_t kRowsWorthPacking = 8;

struct Grouped {
  Rows x;
  std::byte* weights;
  int64_t row_bytes;
  DType dtype;
  bool packed;
  Floats bias;
  Rows y;
  const RowTile* tiles;
  int64_t tile_count;
  int64_t outputs;
  int64_t depth;
};

/// `kDType` is a block format, or f32 for any dense weight.
template <DType kDType>
__device__ Vec8 weights_at(const Grouped& call, int64_t row, uint64_t column) {
  if constexpr (!is_block(kDType)) return load_vec8(Floats{call.weights + row * call.row_bytes, call.dtype} + column);
  Vec8 values;
  with_format(kDType, [&]<class Format>(Format) {
    values = dequantise_vec8<Format>(call.weights, call.row_bytes, call.packed, row, column);
  });
  return values;
}

template <DType kDType>
__global__ __launch_bounds__(kThreads) void multiply(const __grid_constant__ Grouped call) {
  __shared__ float parts[kHeight][kPanelRows][kWarps];
  wait_for_previous_grid();
  // Neighbouring blocks share a panel, which so comes from the cache for all but the first of an expert's tiles.
  const RowTile tile = call.tiles[blockIdx.x % call.tile_count];
  if (tile.rows == 0) return;
  const int64_t first_output = blockIdx.x / call.tile_count * kPanelRows;
  const int inside = threadIdx.x / 4 % kPanelRows;
  const int64_t first_row = tile.expert * call.outputs + first_output;
  float sums[kHeight] = {};
  if (tile.expert >= 0 && first_output + inside < call.outputs) {
#pragma unroll 4
    for (int64_t column = threadIdx.x / kWarp * 32 + threadIdx.x % 4 * kVec8; column < call.depth;
         column += kSpanValues) {
      const Vec8 weights = weights_at<kDType>(call, first_row + inside, column);
#pragma unroll
      for (int i = 0; i < kHeight; ++i) {
        if (i >= tile.rows) break;
        const Vec8 x = load_vec8({call.x[tile.first + i].data + 4 * column, DType::f32});
        for (int e = 0; e < kVec8; ++e) sums[i] += weights[e] * x[e];
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kHeight; ++i) {
    const float sum = reduce_lanes(sums[i], Add(), 4);
    if (threadIdx.x % 4 == 0) parts[i][inside][threadIdx.x / kWarp] = sum;
  }
  __syncthreads();
  const int row = threadIdx.x / kPanelRows;
  const int output = threadIdx.x % kPanelRows;
  if (row >= tile.rows || first_output + output >= call.outputs) return;
  float total = call.bias && tile.expert >= 0 ? call.bias[first_row + output] : 0;
  for (const float part : parts[row][output]) total += part;
  call.y[tile.first + row].set(first_output + output, total);
}

auto kernel_for(DType dtype) {
  if (!is_block(dtype)) return &multiply<DType::f32>;
  return with_block_dtype(dtype, [](auto format) { return &multiply<format.value>; });
}

bool plan_exact(const Projection& call, PlanBuilder& plan) {
  const Tensor& weight = call.matrices[0].weight;
  const Tensor x = ops::dense_rows(plan, ops::widened(plan, call.x), kVec8Alignment);
  const Tensor bias = ops::dense_rows(plan, call.matrices[0].bias);
  const Tensor y = ops::output_rows(plan, call.matrices[0].y);
  const Tensor tiles = plan_row_tiles(plan, call.counts, x.size(0), kHeight).tiles;
  const int64_t blocks = tiles.size(0) * ceil_div(y.size(1), kPanelRows);
  if (blocks > kMaxBlocks) return false;
  plan.launch([=, kernel = kernel_for(weight.dtype())](const Run& run) {
    launch(run, kernel, {blocks, kThreads},
           {kernels::rows(run, x), run.data(weight), weight.byte_strides()[0], weight.dtype(), weight.is_packed(),
            kernels::floats(run, bias), kernels::rows(run, y), run.data<RowTile>(tiles), tiles.size(0), y.size(1),
            x.size(1)});
  });
  return true;
}

bool plan_grouped(const ops::GroupedMatmul& op, PlanBuilder& plan) {
  if (op.x.size(1) % kVec8 != 0 || op.x.size(1) == 0) return false;
  Projection call = kernels::as_projection(op, plan, kVec8Alignment);
  Tensor& weight = call.matrices[0].weight;
  const bool can_pack = is_block(weight.dtype()) && !weight.is_packed() && op.y.size(1) % kPanelRows == 0;
  if (can_pack && call.tokens() >= kRowsWorthPacking * call.experts()) weight = plan(ops::Pack{weight});
  if (takes_dense_tiles(call, plan)) {
    plan_dense_tiles(call, plan);
  } else if (takes_grouped_projection(call)) {
    plan_grouped_projection(call, plan);
  } else {
    return plan_exact(call, plan);
  }
  return true;
}

const Kernel<ops::GroupedMatmul> grouped_matmul(kWeights, plan_grouped);

}  // namespace
}  // namespace frit::cuda
