// Many tokens in e4m3 by FP8_128, on Hopper's FP8 tensor cores, which read both from shared memory.
//
// Those add in about 14 bits, and know nothing of scales. So a warpgroup has them sum one block of 128 columns at a
// time, and then adds that to its own sums in f32, while the other warpgroup's products run.
#include "cuda/linear/blocks.cuh"
#include "cuda/linear/weight_tiles.cuh"

namespace frit::cuda::weight_tiles {
namespace {

using Layout = Span<FP8_128>;

constexpr int kTokens = 128;
constexpr int kVectors = kTokens / 8;
constexpr int kStepColumns = 32;
/// Every panel starts on a line of shared memory.
constexpr int kPanelBytes = round_up(Layout::kBytes, kLineBytes);
constexpr int kSpanSlots = 3;
constexpr int kTokenSlots = 7;
constexpr int kTokenSlotBytes = kTokens * kTokenBytes;
static_assert(kTokenBytes == FP8_128::kValues);

__device__ __forceinline__ void multiply_spans(float (&sums)[kVectors][4], int spans, Ring& weights, Ring& tokens) {
  const int warp = warp_number();
  float unscaled[kVectors][4];
#pragma unroll 1
  for (int span = 0; span < spans; ++span) {
    std::byte* slot = weights.await_data();
    const uint64_t left = panel_descriptor(slot + warp / 4 * kTilePanels / 2 * kPanelBytes, kPanelBytes);
    std::byte* own = slot + warp * 2 * kPanelBytes;
#pragma unroll
    for (int block = 0; block < Layout::kBlocks; ++block) {
      const uint64_t right = tile_descriptor(tokens.await_data());
      begin_products();
#pragma unroll
      for (int column = 0; column < FP8_128::kValues; column += kStepColumns) {
        multiply_e4m3(unscaled, further(left, (block * FP8_128::kValues + column) * kPanelRows), further(right, column),
                      column > 0);
      }
      commit_products();
      float scales[2];
      for (int side = 0; side < 2; ++side)
        scales[side] = FP8_128::scale(PackedBlock<FP8_128>(own + side * kPanelBytes, 0, lane() / 4, block));
      pin(scales);
      await_products<0>();
      pin(unscaled);
      tokens.release();
      if (block + 1 == Layout::kBlocks) weights.release();
#pragma unroll
      for (int i = 0; i < 4 * kVectors; ++i)
        sums[i / 4][i % 4] = fmaf(unscaled[i / 4][i % 4], scales[Results::side_of(i)], sums[i / 4][i % 4]);
      pin(sums);
    }
  }
}

__global__ __launch_bounds__(kThreads, 1) void multiply_float8_tiles(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  Ring tokens(barriers[0], tile_memory(), kTokenSlotBytes, kTokenSlots);
  Ring weights(barriers[1], tile_memory() + kTokenSlots * kTokenSlotBytes, kTilePanels * kPanelBytes, kSpanSlots);
  start_rings(barriers);
  if (is_feeder()) return feed(work, tokens, Layout::kBlocks, weights, kPanelBytes - Layout::kBytes);
  grid_dependency_sync();
  for (int number = work.first_number(), items = work.items(); number < items; number += gridDim.x) {
    const Item item = work.item(number);
    const TokenScales<kVectors> scales(work, item);
    float sums[kVectors][4] = {};
    multiply_spans(sums, item.last_span - item.first_span, weights, tokens);
    if (number < work.whole_tiles) {
      in_chunks<8>(item, scales, sums, [&](const Item& part, auto& some) { write_tile(work, part, some); });
    } else {
      write_partials(work, number, item, sums);
    }
  }
}

}  // namespace

TileKernel float8_kernel() {
  return {multiply_float8_tiles, kSpanSlots, kTilePanels * kPanelBytes, kTokenSlots * kTokenSlotBytes};
}

}  // namespace frit::cuda::weight_tiles
