// The mat-vec's products with FP8_128.
#pragma once

#include "cuda/linear/float8_spans.cuh"
#include "cuda/linear/matvec_dense.cuh"
#include "cuda/linear/panel_ring.cuh"

namespace frit::cuda {

/// A warp takes one span of an item's two panels at a time, through a ring of its own.
class Float8Feed {
 public:
  static constexpr int kWarps = kMatVecThreads / kWarp;
  static constexpr int kSlotBytes = 2 * Span<FP8_128>::kBytes;

  __device__ __forceinline__ Float8Feed(const MatVec& m, const MatVecState& state, std::byte* room, int units)
      : m_(m),
        state_(state),
        ring_(room + threadIdx.x / kWarp * (PanelRing::kBarrierBytes + m.slots * kSlotBytes), m.slots, m.slot_bytes),
        pairs_(units / 2) {
#pragma unroll 1
    for (int slot = 0; slot < m.slots; ++slot) refill(threadIdx.x / kWarp + slot * kWarps);
  }

  __device__ __forceinline__ void multiply(const NarrowSpan* input, float* sums) {
    for_each_pair(m_, pairs_, input, sums, [&](int item, int span, const auto& pieces, float(&own)[1][4]) {
      multiply_float8_span(ring_.await(), pieces, own);
      __syncwarp();
      refill(item * m_.spans + span + m_.slots * kWarps);
      for (int side = 0; side < 2; ++side) {
        if (state_.panels[2 * item + side].data == nullptr) own[0][2 * side] = 0;
      }
    });
  }

 private:
  /// In place of a panel of padding, it copies any other.
  __device__ __forceinline__ void refill(int pair) {
    if (pair >= pairs_) return ring_.refill(nullptr, 0);
    const int item = panel_of(m_, pair);
    const int span = pair - item * m_.spans;
    const std::byte* panel = state_.panels[2 * item + PanelRing::side()].data;
    const int64_t jump = m_.joins(Choices::Join::columns) ? state_.span_jumps[span] : 0;
    ring_.refill(panel != nullptr ? panel + span * Span<FP8_128>::kBytes + jump : m_.matrices[0].data,
                 Span<FP8_128>::kBytes);
  }

  const MatVec& m_;
  const MatVecState& state_;
  PanelRing ring_;
  int pairs_;
};

}  // namespace frit::cuda
