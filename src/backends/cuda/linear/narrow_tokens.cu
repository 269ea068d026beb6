// A team of whole warps owns a token, and neighbouring threads own neighbouring fours of its columns. A thread keeps
// its first 32 values in registers while the team finds the token's size, and reads any others again.
#include <bit>

#include "cuda/linear/narrow_tokens.hpp"
#include "cuda/linear/packed_layout.hpp"
#include "cuda/runtime/float8.cuh"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kFours = 8;
/// From one of a thread's fours to the next.
constexpr int kApart = 4 * kWarp;
constexpr int kMaxThreads = 512;

struct Narrowing {
  Products products;
  Floats values;
  float2* scales;
  int tile_height;
  /// Of `values`.
  int columns;
  /// A power of two.
  int team_threads;
};

/// A thread's fours from the column `first` on.
struct HeldFours {
  /// Times the norm's weight. `size` gathers the sum of the squares before that, and the largest magnitude after.
  __device__ __forceinline__ void load(const Products& p, Floats x, int first, float2& size) {
    const auto load_all = [&](Floats row, const auto& take) {
      with_float_dtype(row.dtype, [&]<DType kDType>() {
#pragma unroll
        for (int i = 0; i < kFours; ++i)
          take(fours[i], first + i * kApart < p.columns ? load_four<kDType>(row.data, first + i * kApart) : float4{});
      });
    };
    load_all(x, [](float4& own, float4 loaded) { own = loaded; });
    if (p.norm_weight) {
      load_all(p.norm_weight, [&](float4& own, float4 weights) {
        size.x += own.x * own.x + own.y * own.y + own.z * own.z + own.w * own.w;
        own = {own.x * weights.x, own.y * weights.y, own.z * weights.z, own.w * weights.w};
      });
    }
#pragma unroll
    for (const auto& [a, b, c, d] : fours)
      size.y = fmaxf(size.y, fmaxf(fmaxf(fabsf(a), fabsf(b)), fmaxf(fabsf(c), fabsf(d))));
  }

  float4 fours[kFours];
};

/// The sum of the first parts over a team, and the largest of the second. All of the block's threads come here.
__device__ float2 join_sizes(float2 own, int team_threads) {
  __shared__ float2 of_warps[kMaxThreads / kWarp];
  const auto join = [](float2 a, float2 b) { return float2{a.x + b.x, fmaxf(a.y, b.y)}; };
  const int warps = team_threads / kWarp;
  own = reduce_lanes(own, join);
  if (lane() == 0) of_warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  return reduce_lanes(of_warps[threadIdx.x / kWarp ^ (lane() & (warps - 1))], join, warps);
}

/// In f16, a lane's word of quants meets the columns 2l, 2l + 1, 2l + 8 and 2l + 9 of a step. So of 16 columns, the
/// even ones come first. Two neighbours swap a word, for one to have four even columns, and the other four odd ones.
__device__ uint2 in_step_order(float4 x) {
  const uint32_t even = narrow_pair(DType::f16, x.x, x.z);
  const uint32_t odd = narrow_pair(DType::f16, x.y, x.w);
  const uint32_t theirs = shuffle_xor(lane() % 2 == 0 ? odd : even, 1);
  return lane() % 2 == 0 ? uint2{even, theirs} : uint2{theirs, odd};
}

__global__ __launch_bounds__(kMaxThreads, 2) void narrow_tokens(const __grid_constant__ Narrowing n) {
  wait_for_previous_grid();
  const Products& p = n.products;
  const int height = ::max(n.tile_height, 1);
  const int number = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) >> (__ffs(n.team_threads) - 1);
  const RowTile tile = p.token_tile(number / height, height);
  const int place = number % height;
  const int token = tile.first + place;
  const int end = place < tile.rows && tile.expert >= 0 ? n.columns : 0;
  const Floats x = end > 0 ? p.input(token) : Floats{};
  const int first = (threadIdx.x & (n.team_threads - kWarp)) * kFours * 4 + lane() * 4;
  const int step = n.team_threads * kFours * 4;
  HeldFours held;
  float2 size{};
  // It goes backwards, and so ends with the first values in its registers.
  int column = first + (end - 1) / step * step;
#pragma unroll 1
  for (; end > 0 && column >= 0; column -= step) held.load(p, x, column, size);
  size = join_sizes(size, n.team_threads);
  if (end == 0) return;

  const float norm_scale = p.norm_weight ? rsqrtf(size.x / p.columns + p.eps) : 1;
  HalfScale scale(size.y);
  if (n.values.dtype == DType::f8_e4m3) {
    constexpr float kLeastScale = 0x1p-120F;
    scale.back = fmaxf(size.y / kernels::kLargestE4m3, kLeastScale);
    scale.forth = 1 / scale.back;
  }
  const float factor = n.scales != nullptr ? scale.forth : norm_scale;
  if (n.scales != nullptr && first == 0) n.scales[token] = {scale.back * norm_scale, norm_scale};
  // The place of a byte that would lie this far into a plain row.
  const auto in_tile = [&](unsigned byte, int value_bytes) {
    const int64_t batch = int64_t{number / height} * (end * value_bytes / kTokenBytes) + byte / kTokenBytes;
    return n.values.data + (batch * height + place) * kTokenBytes + (byte % kTokenBytes ^ place % 8 * 16);
  };
#pragma unroll 1
  for (column = first; column - lane() * 4 < end; column += step) {
    if (column > first) held.load(p, x, column, size);
    const auto store_all = [&](std::byte* to, int bytes_apart, const auto& narrow) {
#pragma unroll
      for (int i = 0; i < kFours; ++i) {
        const auto [a, b, c, d] = held.fours[i];
        const auto result = narrow(float4{a * factor, b * factor, c * factor, d * factor});
        if (column + i * kApart < end) kernels::store(to + i * bytes_apart, result);
      }
    };
    if (n.tile_height == 0) {
      store_all(n.values.data + 2 * (int64_t{token} * end + column), 2 * kApart, [&](float4 v) {
        return uint2{narrow_pair(n.values.dtype, v.x, v.y), narrow_pair(n.values.dtype, v.z, v.w)};
      });
    } else if (n.values.dtype == DType::f8_e4m3) {
      store_all(in_tile(column, 1), kApart * height, [](float4 v) { return narrow_to_e4m3(&v.x); });
    } else {
      store_all(in_tile(column / 16 * 32 + lane() % 2 * 16 + lane() / 2 % 2 * 8, 2), 2 * kApart * height,
                in_step_order);
    }
  }
}

}  // namespace

NarrowTokens plan_narrow_tokens(const Projection& call, DType dtype, PlanBuilder& plan, int tile_height,
                                const RowTiles& tiles) {
  const int64_t columns = tile_height > 0 ? round_up(call.x.size(1), kSpanValues) : call.x.size(1);
  const int64_t places = call.counts ? tiles.tiles.size(0) * tile_height : call.tokens();
  const NarrowTokens narrow{plan.temporary({round_up(places, std::max(tile_height, 1)), columns}, dtype),
                            dtype != DType::bf16 ? plan.temporary({call.tokens(), 2}, DType::f32) : Tensor()};
  const int team = std::clamp<int64_t>(std::bit_ceil(uint64_t(ceil_div(columns, 4 * kFours))), kWarp, kMaxThreads);
  // Many small blocks would be slow to start.
  const int threads = places > 1024 ? std::max(team, 256) : team;
  const Grid grid{ceil_div(places, threads / team), threads};
  plan.launch([=](const Run& run) {
    launch(run, narrow_tokens, grid,
           {Products::bind(run, call, tiles), kernels::floats(run, narrow.values), run.data<float2>(narrow.scales),
            tile_height, int(columns), team});
  });
  return narrow;
}

}  // namespace frit::cuda
