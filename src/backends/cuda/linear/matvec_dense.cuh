// The mat-vec's products with dense weights.
#pragma once

#include "cuda/linear/dense_spans.cuh"
#include "cuda/linear/matvec_work.cuh"
#include "cuda/linear/spans.cuh"

namespace frit::cuda {

/// Dense rows are not interleaved, so here the eight lanes read each row together, with 256 bytes each on their way.
template <DType kDType>
__device__ __forceinline__ float multiply_dense(const MatVec& m, const Panel& panel, int span, const WideSpan& x) {
  constexpr int kRowsAtOnce = kDType == DType::f32 ? 2 : 4;
  constexpr int kStride = kPanelRows * kVec8;
  constexpr int kPieces = kSpanValues / kStride;
  const int member = threadIdx.x % kPanelRows;
  const unsigned team = 0xFFU << (lane() - member);
  const WeightMatrix& matrix = m.matrices[panel.matrix];
  const int column = span * kSpanValues + member * kVec8;
  float mine = 0;
#pragma unroll 1
  for (int first = 0; first < kPanelRows; first += kRowsAtOnce) {
    RawVec8 raw[kRowsAtOnce][kPieces];
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const Floats row = Floats{const_cast<std::byte*>(panel.data) + (first + i) * matrix.row_bytes, kDType} + column;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        if (panel.first_row + first + i >= matrix.rows || column + piece * kStride >= m.columns) continue;
        const auto* at = reinterpret_cast<const uint4*>((row + piece * kStride).data);
        raw[i][piece].low = __ldcs(at);
        if (kDType == DType::f32) raw[i][piece].high = __ldcs(at + 1);
      }
    }
    float sums[kRowsAtOnce] = {};
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const Vec8 inputs = load_vec8({(std::byte*)(x.values + piece * kStride + member * kVec8), DType::f32});
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const Vec8 weights = raw[i][piece].as(kDType);
        for (int k = 0; k < kVec8; ++k) sums[i] += weights[k] * inputs[k];
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const float sum = reduce_lanes(sums[i], Add(), kPanelRows, team);
      if (member == first + i) mine = sum;
    }
  }
  return mine;
}

__device__ inline float multiply_wide(const MatVec& m, const Panel& panel, int span, const WideSpan& x) {
  if (panel.data == nullptr) return 0;
  if (panel.dtype == DType::bf16) return multiply_dense<DType::bf16>(m, panel, span, x);
  return panel.dtype == DType::f16 ? multiply_dense<DType::f16>(m, panel, span, x)
                                   : multiply_dense<DType::f32>(m, panel, span, x);
}

/// A warp takes one span of an item's two panels at a time, and gives every column of its product the same token. It
/// calls `multiply(item, span, the token's pieces, its sums)`.
__device__ __forceinline__ void for_each_pair(const MatVec& m, int pairs, const NarrowSpan* input, float* sums,
                                              const auto& multiply) {
#pragma unroll 1
  for (int pair = threadIdx.x / kWarp; pair < pairs; pair += kMatVecThreads / kWarp) {
    const int item = panel_of(m, pair);
    const int span = pair - item * m.spans;
    float own[1][4] = {};
    multiply(
        item, span, [&](int, int piece) { return input[span].values[4 * piece + lane() % 4]; }, own);
    if (const int side = lane() % 4; side < 2)
      sums[((2 * item + side) * m.spans + span) * kPanelRows + lane() / 4] =
          (side == 0 ? own[0][0] : own[0][2]) * input[span].scale;
  }
}

__device__ inline void multiply_narrow(const MatVec& m, const MatVecState& state, int units, const NarrowSpan* input,
                                       float* sums) {
  const int row = lane() / 4;
  for_each_pair(m, units / 2, input, sums, [&](int item, int span, const auto& pieces, float(&own)[1][4]) {
    const auto row_in = [&](const Panel& panel) {
      const WeightMatrix& matrix = m.matrices[panel.matrix];
      return (panel.first_row + row < matrix.rows ? panel.data + row * matrix.row_bytes : matrix.data) +
             2 * span * kSpanValues;
    };
    multiply_dense_span<kSpanPieces>(m.matrices[0].dtype,
                                     {row_in(state.panels[2 * item]), row_in(state.panels[2 * item + 1])},
                                     m.columns - span * kSpanValues, pieces, own);
  });
}

/// Dense weights may still be being written, so before the wait a team only asks the cache for its first unit.
__device__ inline void prefetch_dense(const MatVec& m, const MatVecState& state, int units) {
  const int unit = threadIdx.x / kPanelRows;
  if (unit >= units) return;
  const Panel& panel = state.panels[panel_of(m, unit)];
  const WeightMatrix& matrix = m.matrices[panel.matrix];
  const int column = (unit - panel_of(m, unit) * m.spans) * kSpanValues;
  const int bytes = kernels::float_bytes(panel.dtype);
  if (panel.first_row + threadIdx.x % kPanelRows >= matrix.rows) return;
  prefetch(panel.data + threadIdx.x % kPanelRows * matrix.row_bytes + column * bytes,
           ::min(kSpanValues, m.columns - column) * bytes);
}

}  // namespace frit::cuda
