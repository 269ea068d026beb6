#include "args/quantized.hpp"
#include "cuda/linear/packed_layout.hpp"
#include "cuda/linear/products.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kCutterThreads = 256;

struct Cutting {
  kernels::Indices counts;
  RowTile* tiles;
  int* used;
  int capacity;
  int experts;
  int rows;
  int height;
  kernels::Faults faults;
};

/// The sum over the threads before this one. `total` grows by that over all.
__device__ int64_t sum_before(int64_t own, int64_t& total) {
  __shared__ int64_t of_warps[kCutterThreads / kWarp];
  int64_t sum = own;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int64_t other = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane() >= distance) sum += other;
  }
  __syncthreads();
  if (lane() == kWarp - 1) of_warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  sum += total - own;
  for (int warp = 0; warp < kCutterThreads / kWarp; ++warp) {
    if (warp < threadIdx.x / kWarp) sum += of_warps[warp];
    total += of_warps[warp];
  }
  return sum;
}

/// There is one block, and a thread owns an expert. A count that does not fit is a fault, and is cut short.
__global__ __launch_bounds__(kCutterThreads) void cut_tiles(const __grid_constant__ Cutting c) {
  wait_for_previous_grid();
  int64_t rows_before = 0;
  int64_t tiles_before = 0;
  for (int base = 0; base < c.experts; base += kCutterThreads) {
    const int expert = base + threadIdx.x;
    int64_t count = expert < c.experts ? c.counts[expert] : 0;
    if (!c.faults.check(count, int64_t{c.rows} + 1, Fault::expert_count)) count = 0;
    const int64_t first = sum_before(count, rows_before);
    if (first + count > c.rows) {
      if (first <= c.rows) c.faults.report(Fault::expert_count, first + count);
      count = ::max(int64_t{0}, c.rows - first);
    }
    RowTile* own = c.tiles + sum_before((unsigned(count) + c.height - 1) / c.height, tiles_before);
    for (int64_t done = 0; done < count; done += c.height) {
      *own++ = {int(first + done), int(::min(count - done, int64_t{c.height})), expert};
    }
  }
  const int rest = ::max(int64_t{0}, c.rows - rows_before);
  for (int i = threadIdx.x; tiles_before + i < c.capacity; i += kCutterThreads) {
    const int left = ::max(int64_t{0}, rest - int64_t{i} * c.height);
    c.tiles[tiles_before + i] = {c.rows - left, ::min(left, c.height), -1};
  }
  if (threadIdx.x == 0) *c.used = tiles_before + (unsigned(rest) + c.height - 1) / c.height;
}

bool is_fp8_128(const Projection::Matrix& matrix) { return matrix.weight.dtype() == DType::fp8_128; }

}  // namespace

RowTiles plan_row_tiles(PlanBuilder& plan, const Tensor& given, int64_t rows, int height) {
  const Tensor counts = ops::contiguous(plan, given);
  const RowTiles cut{plan.temporary({std::min(rows, rows / height + counts.size(0) + 1), 3}, DType::i32),
                     plan.temporary({1}, DType::i32)};
  plan.launch([=](const Run& run) {
    launch(run, cut_tiles, {1, kCutterThreads},
           {kernels::indices(run, counts), run.data<RowTile>(cut.tiles), run.data<int>(cut.count),
            int(cut.tiles.size(0)), int(counts.size(0)), int(rows), height, kernels::faults(run)});
  });
  return cut;
}

Products Products::bind(const Run& run, const Projection& call, const RowTiles& tiles) {
  Products p{.x = kernels::rows(run, call.x),
             .norm_weight = kernels::floats(run, call.norm_weight),
             .eps = float(call.eps),
             .tokens = int(call.tokens()),
             .columns = int(call.x.size(1)),
             .spans = int(ceil_div(call.x.size(1), kSpanValues)),
             .matrices = {},
             .is_gated = call.epilogue == Epilogue::gate,
             .activation = call.activation,
             .residual = kernels::rows(run, call.residual),
             .tiles = run.data<RowTile>(tiles.tiles),
             .tile_count = run.data<int>(tiles.count),
             .sources = run.data<int>(call.sources),
             .rows_each = call.interleaves_experts ? int(call.tokens() / call.experts()) : 0};
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    p.matrices[i] = {run.data(weight),
                     weight.byte_strides()[0],
                     int(weight.size(0) / call.experts()),
                     kPanelRows * span_row_bytes(weight.dtype()),
                     weight.dtype(),
                     kernels::floats(run, bias),
                     kernels::rows(run, y)};
  }
  return p;
}

Projection with_staged_inputs(Projection call, PlanBuilder& plan) {
  call.x = ops::input_rows(plan, call.x, kVec8Alignment);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight, kVec8Alignment);
  call.residual = ops::input_rows(plan, call.residual);
  for (auto& [weight, bias, y] : call.matrices) {
    if (is_block(weight.dtype()) && !weight.is_packed()) weight = plan(ops::Pack{weight});
    bias = ops::dense_rows(plan, bias);
  }
  return call;
}

bool has_float8_weights(const Projection& call) { return std::ranges::all_of(call.matrices, is_fp8_128); }

bool mixes_float8(const Projection& call) {
  return std::ranges::any_of(call.matrices, is_fp8_128) && !has_float8_weights(call);
}

bool has_block_weights(const Projection& call) {
  return !mixes_float8(call) && std::ranges::all_of(call.matrices, [&](const Projection::Matrix& each) {
    const bool pairs_up = call.epilogue != Epilogue::gate || each.weight.dtype() == call.matrices[0].weight.dtype();
    return is_block(each.weight.dtype()) && pairs_up && (!call.counts || each.weight.is_packed());
  });
}

bool has_codebooks(const Projection& call) {
  return std::ranges::any_of(call.matrices,
                             [](const Projection::Matrix& each) { return kernels::has_codebook(each.weight.dtype()); });
}

bool has_narrow_weights(const Projection& call) {
  const DType dtype = call.matrices[0].weight.dtype();
  const auto fits = [&](const Projection::Matrix& each) {
    return each.weight.dtype() == dtype && fits_vec8(each.weight);
  };
  return (dtype == DType::f16 || dtype == DType::bf16) && std::ranges::all_of(call.matrices, fits) &&
         (call.precision == Precision::low || (call.x.dtype() == dtype && !call.norm_weight));
}

}  // namespace frit::cuda
