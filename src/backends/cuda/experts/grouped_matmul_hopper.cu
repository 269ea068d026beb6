// Grouped products on Hopper's tensor cores.
//
// One block stays on each multiprocessor, and takes tiles of 128 rows by 256 outputs in turn: the largest whose sums
// fit in registers. One thread has the copy engine fill a ring of stages, and runs ahead into the next tile while two
// warpgroups, with 64 rows each, multiply and then write. Eight row tiles go through all outputs together, so that
// the blocks which run at one time find most of both operands in the second-level cache.
#include "cuda/experts/grouped_matmul_hopper.hpp"
#include "cuda/hopper/ring.cuh"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kTileRows = 128;
constexpr int kTileOutputs = 256;
constexpr int kStages = 4;
constexpr int kMultipliers = 2 * kWarpgroup;
constexpr int kThreads = kMultipliers + kWarp;
constexpr int kTogether = 8;

struct Stage {
  uint16_t x[kTileRows][kTileDepth];
  uint16_t weights[kTileOutputs][kTileDepth];
};
constexpr int kSharedBytes = kStages * sizeof(Stage) + kSwizzleBytes;

struct Work {
  CUtensorMap x;
  CUtensorMap weights;
  Floats bias;
  Rows y;
  const RowTile* tiles;
  int tile_count;
  int outputs;
  int steps;
  /// Whether two neighbouring outputs can be written at once.
  bool by_pairs;

  /// Calls `visit(rows, first output)` for each of this block's tiles.
  __device__ void for_each_tile(const auto& visit) const {
    const int across = (outputs + kTileOutputs - 1) / kTileOutputs;
    const int64_t count = int64_t{(tile_count + kTogether - 1) / kTogether} * kTogether * across;
    for (int64_t number = blockIdx.x; number < count; number += gridDim.x) {
      const int64_t band = quotient(number / kTogether, across);
      const int64_t index = band * kTogether + number % kTogether;
      const RowTile tile = index < tile_count ? tiles[index] : RowTile{};
      if (tile.rows > 0) visit(tile, static_cast<int>(number / kTogether - band * across) * kTileOutputs);
    }
  }
};

__device__ void feed(const Work& work, Ring ring) {
  work.for_each_tile([&](RowTile tile, int output) {
    for (int step = 0; tile.expert >= 0 && step < work.steps; ++step) {
      const auto [to, filled] = ring.await_room();
      Stage& stage = *reinterpret_cast<Stage*>(to);
      filled.arrive_expecting(sizeof stage);
      copy_tile(stage.x, work.x, tile.first, step * kTileDepth, filled);
      copy_tile(stage.weights, work.weights, tile.expert * work.outputs + output, step * kTileDepth, filled);
    }
  });
}

template <DType kDType>
__device__ __forceinline__ void multiply_tile(float (&sums)[kTileOutputs / 8][4], int steps, Ring& ring) {
  // With a way round the loop, the assembler would copy the sums, and so run the products one at a time.
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const Stage& stage = *reinterpret_cast<const Stage*>(ring.await_data());
    begin_products();
#pragma unroll
    for (int k = 0; k < kTileDepth; k += 16) {
      multiply_add<kDType>(sums, tile_descriptor(&stage.x[threadIdx.x / kWarpgroup * 64][k]),
                           tile_descriptor(&stage.weights[0][k]));
    }
    commit_products();
    await_products<1>();
    if (step > 0) ring.release();
  }
  await_products<0>();
  ring.release();
}

/// For a warpgroup that has no rows in a short tile. That leaves the tensor cores to the other.
__device__ void pass_tile(int steps, Ring& ring) {
  for (int step = 0; step < steps; ++step) {
    ring.await_data();
    ring.release();
  }
}

/// `store(place, column, first, second)` gets each pair of this thread's sums that lies in the tile.
__device__ __forceinline__ void for_each_pair(const Work& work, const float (&sums)[kTileOutputs / 8][4], RowTile tile,
                                              int output, const auto& store) {
  const int first_column = output + threadIdx.x % 4 * 2;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = threadIdx.x / kWarp * 16 + half * 8 + threadIdx.x % kWarp / 4;
    const Floats y = work.y[tile.first + row] + first_column;
#pragma unroll
    for (int n = 0; n < kTileOutputs / 8; ++n) {
      if (row >= tile.rows || first_column + 8 * n >= work.outputs) continue;
      store(y, 8 * n, sums[n][2 * half], sums[n][2 * half + 1]);
    }
  }
}

template <DType kDType>
__device__ __forceinline__ void write_tile(const Work& work, const float (&sums)[kTileOutputs / 8][4], RowTile tile,
                                           int output) {
  const DType dtype = work.y.first.dtype;
  if (work.by_pairs && dtype == kDType) {
    for_each_pair(work, sums, tile, output, [](Floats y, int column, float first, float second) {
      kernels::store(y.data + 2 * column, narrow_pair(kDType, first, second));
    });
  } else if (work.by_pairs && dtype == DType::f32) {
    for_each_pair(work, sums, tile, output, [](Floats y, int column, float first, float second) {
      kernels::store(y.data + 4 * column, float2{first, second});
    });
  } else {
    const int last = work.outputs - 1 - output - threadIdx.x % 4 * 2;
    for_each_pair(work, sums, tile, output, [last](Floats y, int column, float first, float second) {
      y.set(column, first);
      if (column < last) y.set(column + 1, second);
    });
  }
}

__device__ __forceinline__ void start_from_bias(const Work& work, float (&sums)[kTileOutputs / 8][4], RowTile tile,
                                                int output) {
  const Floats bias = work.bias + int64_t{tile.expert} * work.outputs;
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const int column = output + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
    sums[i / 2][i % 2] = sums[i / 2][i % 2 + 2] = column < work.outputs ? bias[column] : 0;
  }
}

template <DType kDType>
__global__ __launch_bounds__(kThreads, 1) void multiply_tiles(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers;
  Ring ring(barriers, tile_memory(), sizeof(Stage), kStages);
  barriers.initialise(kMultipliers / kWarp);
  __syncthreads();
  wait_for_previous_grid();
  if (threadIdx.x >= kMultipliers) {
    if (threadIdx.x == kMultipliers) feed(work, ring);
    return;
  }
  work.for_each_tile([&](RowTile tile, int output) {
    if (tile.expert >= 0 && threadIdx.x / kWarpgroup * 64 >= tile.rows) return pass_tile(work.steps, ring);
    float sums[kTileOutputs / 8][4] = {};
    if (tile.expert >= 0) {
      if (work.bias) start_from_bias(work, sums, tile, output);
      pin(sums);
      multiply_tile<kDType>(sums, work.steps, ring);
      pin(sums);
    }
    write_tile<kDType>(work, sums, tile, output);
  });
}

}  // namespace

bool takes_dense_tiles(const Projection& call, const PlanBuilder& plan) {
  constexpr int64_t kManyRowsEach = 16;
  const Tensor& weight = call.matrices[0].weight;
  // Rounding to f16 needs a scale for each row, which this kernel does not apply.
  const bool rounds_freely = weight.dtype() == DType::bf16 || weight.dtype() == call.x.dtype();
  return Gpu::of(plan).is_hopper() && has_narrow_weights(call) && rounds_freely && is_walkable(call.x) &&
         is_walkable(weight) && call.tokens() >= kManyRowsEach * call.experts();
}

void plan_dense_tiles(const Projection& call, PlanBuilder& plan) {
  const Tensor& weights = call.matrices[0].weight;
  const Tensor x = ops::dense_rows(plan, ops::as_dtype(plan, call.x, weights.dtype()), kVec8Alignment);
  const Tensor bias = ops::dense_rows(plan, call.matrices[0].bias);
  const Tensor y = ops::output_rows(plan, call.matrices[0].y);
  const Tensor tiles = plan_row_tiles(plan, call.counts, x.size(0), kTileRows).tiles;
  const auto kernel = x.dtype() == DType::f16 ? multiply_tiles<DType::f16> : multiply_tiles<DType::bf16>;
  const Gpu& gpu = Gpu::of(plan);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), kSharedBytes);
  const int outputs = y.size(1);
  const bool by_pairs = outputs % 2 == 0 && ops::has_dense_rows(y, 2 * info(y.dtype()).bytes);
  plan.launch([=, blocks = gpu.multiprocessors()](const Run& run) {
    launch(run, kernel, {blocks, kThreads, kSharedBytes},
           {map_of(run, x, kTileRows), map_of(run, weights, kTileOutputs), kernels::floats(run, bias),
            kernels::rows(run, y), run.data<RowTile>(tiles), int(tiles.size(0)), outputs,
            int(ceil_div(x.size(1), kTileDepth)), by_pairs});
  });
}

}  // namespace frit::cuda
