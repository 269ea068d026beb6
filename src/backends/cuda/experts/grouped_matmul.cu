// Products whose rows are grouped by expert. Many rows of 16-bit or quantised weights go to Hopper's tensor cores.
//
// In the kernel here, which takes everything else, a block owns a tile of up to four rows by one panel of eight
// outputs. Its threads share the depth as they do in `dequantise`, so that a warp reads whole lines of a packed panel.
#include "args/ops/dequantize.hpp"
#include "cuda/experts/grouped_matmul_hopper.hpp"
#include "cuda/linear/blocks.cuh"
#include "cuda/runtime/vec8.cuh"
#include "kernels/experts.hpp"

namespace frit::cuda {
namespace {

using kernels::RowTile;

constexpr int kHeight = 4;
constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
/// From this many rows for each expert on, the tensor cores are quicker, even if the weights must first be dequantised.
constexpr int64_t kManyRows = 8;
/// This many weights are dequantised at a time, or one expert's if that is more.
constexpr int64_t kDecodedValues = int64_t{1} << 27;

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

/// `op` has its weights as one matrix, and its bias contiguous.
bool plan_few_rows(const ops::GroupedMatmul& op, PlanBuilder& plan) {
  const Tensor x = ops::dense_rows(plan, ops::widened(plan, op.x), kVec8Alignment);
  const Tensor tiles = kernels::plan_row_tiles<Loop>(plan, op.counts, x.size(0), kHeight);
  const int64_t blocks = tiles.size(0) * ceil_div(op.y.size(1), kPanelRows);
  if (blocks > kMaxBlocks) return false;
  const auto kernel = kernel_for(op.weight.dtype());
  plan.launch([=](const Run& run) {
    launch(run, kernel, {blocks, kThreads},
           {kernels::rows(run, x), run.data(op.weight), op.weight.byte_strides()[0], op.weight.dtype(),
            op.weight.is_packed(), kernels::floats(run, op.bias), kernels::rows(run, op.y), run.data<RowTile>(tiles),
            tiles.size(0), op.y.size(1), x.size(1)});
  });
  return true;
}

void plan_many_rows(const ops::GroupedMatmul& op, PlanBuilder& plan) {
  const bool is_quantised = is_block(op.weight.dtype());
  const Tensor x = ops::dense_rows(plan, is_quantised ? ops::as_dtype(plan, op.x, DType::bf16) : op.x, kVec8Alignment);
  const Tensor tiles = kernels::plan_row_tiles<Loop>(plan, op.counts, x.size(0), kHopperTileRows);
  const int64_t experts = op.counts.size(0);
  const int64_t outputs = op.y.size(1);
  const int64_t together = is_quantised ? std::max<int64_t>(1, kDecodedValues / (outputs * x.size(1))) : experts;
  for (int64_t first = 0; first < experts; first += together) {
    const PlanBuilder::Scope scope(plan);
    const Tensor part = op.weight.slice(0, first * outputs, std::min(experts, first + together) * outputs);
    plan_grouped_tiles(
        plan, {x, is_quantised ? plan(ops::Dequantize{part, DType::bf16}) : part, op.bias, op.y, tiles, first});
  }
}

bool plan_grouped(const ops::GroupedMatmul& given, PlanBuilder& plan) {
  if (given.x.size(1) % kVec8 != 0 || given.x.size(1) == 0) return false;
  const DType stored = given.weight.dtype();
  const ops::GroupedMatmul op{given.x,
                              kernels::stacked_weights(plan, given.weight, is_block(stored) ? 1 : kVec8Alignment),
                              given.counts, ops::contiguous(plan, given.bias), ops::output_rows(plan, given.y)};
  // Unlike dense dtypes meet in f32. Only a quantised product may round to bf16.
  const bool has_halves = is_block(stored) || (stored != DType::f32 && stored == op.x.dtype());
  const bool is_many = op.x.size(0) >= kManyRows * op.counts.size(0);
  if (!has_halves || !is_many || !takes_grouped_tiles(plan, op.x, op.weight)) return plan_few_rows(op, plan);
  plan_many_rows(op, plan);
  return true;
}

const Kernel<ops::GroupedMatmul> grouped_matmul(kWeights, plan_grouped);

}  // namespace
}  // namespace frit::cuda
