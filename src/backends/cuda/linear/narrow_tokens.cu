// A block owns a token, and a thread 16 columns at a time. It keeps its first in registers while the block finds the
// token's size, and reads any others again.
#include <bit>

#include "cuda/linear/narrow_tokens.hpp"
#include "cuda/linear/packed_layout.hpp"
#include "cuda/runtime/float8.cuh"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kRun = 2 * kVec8;

struct Narrowing {
  Products products;
  Floats values;
  float2* scales;
  int tile_height;
};

struct Run16 {
  /// Times the norm's weight. `size` gathers the sum of the squares before that, and the largest magnitude after.
  __device__ __forceinline__ Run16(const Products& p, Floats x, int column, float2& size) {
    RawVec8 raw[2];
    RawVec8 weights[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      if (column + h * kVec8 >= p.columns) continue;
      raw[h] = RawVec8(x + (column + h * kVec8));
      if (p.norm_weight) weights[h] = RawVec8(p.norm_weight + (column + h * kVec8));
    }
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      halves[h] = raw[h].as(x.dtype);
      const Vec8 factors = weights[h].as(p.norm_weight.dtype);
#pragma unroll
      for (int i = 0; i < kVec8; ++i) {
        size.x += halves[h][i] * halves[h][i];
        if (p.norm_weight) halves[h][i] *= factors[i];
        size.y = fmaxf(size.y, fabsf(halves[h][i]));
      }
    }
  }

  Vec8 halves[2];
};

/// In f16, a lane's word of quants meets the columns 2l, 2l + 1, 2l + 8 and 2l + 9 of a step.
__device__ void store_in_tile(const Narrowing& n, int tile, int token, int column, const Vec8 (&halves)[2]) {
  const int bytes = n.values.dtype == DType::f8_e4m3 ? 1 : 2;
  const int64_t batch =
      int64_t{tile} * n.products.spans * (kSpanValues / kTokenBytes * bytes) + column * bytes / kTokenBytes;
  auto* row = reinterpret_cast<uint4*>(n.values.data + (batch * n.tile_height + token) * kTokenBytes);
  const int place = column * bytes % kTokenBytes / sizeof(uint4);
  if (bytes == 1) {
    const auto four = [&](int i) { return narrow_to_e4m3(halves[i / 2].values + i % 2 * 4); };
    row[place ^ token % 8] = {four(0), four(1), four(2), four(3)};
    return;
  }
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const auto pair = [&](int lane) {
      return narrow_pair(DType::f16, halves[lane / 2][lane % 2 * 4 + h], halves[lane / 2][lane % 2 * 4 + h + 2]);
    };
    row[(place + h) ^ token % 8] = {pair(0), pair(1), pair(2), pair(3)};
  }
}

__global__ void narrow_tokens(const __grid_constant__ Narrowing n) {
  wait_for_previous_grid();
  const Products& p = n.products;
  const int height = ::max(n.tile_height, 1);
  const RowTile tile = p.token_tile(blockIdx.x / height, height);
  const int place = blockIdx.x % height;
  if (place >= tile.rows || tile.expert < 0) return;
  const int token = tile.first + place;
  const Floats x = p.input(token);
  const int step = blockDim.x * kRun;
  const int end = n.tile_height > 0 ? p.spans * kSpanValues : p.columns;
  float2 size{};
  Run16 run(p, x, threadIdx.x * kRun, size);
  const bool is_scaled = n.scales != nullptr;
  float factor = 1;
  if (is_scaled || p.norm_weight) {
    for (int column = threadIdx.x * kRun + step; column < end; column += step) Run16(p, x, column, size);
    size = reduce_block(size, [](float2 a, float2 b) { return float2{a.x + b.x, fmaxf(a.y, b.y)}; });
    const float norm_scale = p.norm_weight ? rsqrtf(size.x / p.columns + p.eps) : 1;
    HalfScale scale(size.y);
    if (n.values.dtype == DType::f8_e4m3) {
      constexpr float kLeastScale = 0x1p-120F;
      scale.back = fmaxf(size.y / kernels::kLargestE4m3, kLeastScale);
      scale.forth = 1 / scale.back;
    }
    factor = is_scaled ? scale.forth : norm_scale;
    if (is_scaled && threadIdx.x == 0) n.scales[token] = {scale.back * norm_scale, norm_scale};
  }
  for (int column = threadIdx.x * kRun; column < end; column += step) {
    if (column >= step) run = Run16(p, x, column, size);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      for (int i = 0; i < kVec8; ++i) run.halves[h][i] *= factor;
      if (n.tile_height == 0 && column + h * kVec8 < end)
        store_vec8(n.values + (int64_t{token} * end + column + h * kVec8), run.halves[h]);
    }
    if (n.tile_height > 0) store_in_tile(n, blockIdx.x / height, place, column, run.halves);
  }
}

}  // namespace

NarrowTokens plan_narrow_tokens(const Projection& call, DType dtype, PlanBuilder& plan, int tile_height,
                                const RowTiles& tiles) {
  const int64_t columns = tile_height > 0 ? round_up(call.x.size(1), kSpanValues) : call.x.size(1);
  const int64_t places = call.counts ? tiles.tiles.size(0) * tile_height : call.tokens();
  const NarrowTokens narrow{plan.temporary({round_up(places, std::max(tile_height, 1)), columns}, dtype),
                            dtype != DType::bf16 ? plan.temporary({call.tokens(), 2}, DType::f32) : Tensor()};
  const int threads = std::clamp<int64_t>(std::bit_ceil(uint64_t(ceil_div(columns, kRun))), kWarp,
                                          places <= 64 || columns > 4096 ? 512 : 256);
  plan.launch([=](const Run& run) {
    launch(run, narrow_tokens, {places, threads},
           {Products::bind(run, call, tiles), kernels::floats(run, narrow.values), run.data<float2>(narrow.scales),
            tile_height});
  });
  return narrow;
}

}  // namespace frit::cuda
