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

/// One span of one dense row. A block's are numbered in the order of their addresses.
struct RowSpan {
  __device__ RowSpan(const MatVec& m, unsigned number) : row(number / m.spans), span(number - row * m.spans) {}

  /// Null if the row is padding.
  __device__ const std::byte* data(const MatVec& m, const MatVecState& state) const {
    const Panel panel = state.panels[row / kPanelRows];
    const WeightMatrix& matrix = m.matrices[panel.matrix];
    if (panel.first_row + int(row % kPanelRows) >= matrix.rows) return nullptr;
    return panel.data + row % kPanelRows * matrix.row_bytes + span * kSpanValues * kernels::float_bytes(panel.dtype);
  }
  __device__ int columns(const MatVec& m) const { return ::min(kSpanValues, m.columns - int(span) * kSpanValues); }

  /// Among the block's.
  unsigned row;
  unsigned span;
};

/// A warp's ring for f16 or bf16. Memory is quickest in long runs, so a slot holds eight spans that follow each other.
/// Each is a row of the left operand, and meets its own span of the input on the diagonal of the product.
class NarrowFeed {
 public:
  static constexpr int kSlotSpans = 8;
  using Slot = uint4[kSlotSpans][kSpanValues / kVec8];

  __device__ NarrowFeed(const MatVec& m, const MatVecState& state, std::byte* room, int units, const Pacer& /*pacer*/)
      : m_(m),
        state_(state),
        slots_(reinterpret_cast<Slot*>(room) + threadIdx.x / kWarp * m.slots),
        end_(units * kPanelRows) {}

  /// After the wait, as the launch before may write the weights.
  __device__ __forceinline__ void begin() {
#pragma unroll 1
    for (int slot = 0; slot < m_.slots; ++slot) refill(first() + slot * kStep);
  }

  __device__ __forceinline__ void multiply(const NarrowSpan* input, float* sums) {
#pragma unroll 1
    for (int number = first(); number < end_; number += kStep) {
      const RowSpan own(m_, number + lane() / 4);
      await_copy_groups<kMatVecSlots - 1>(m_.slots - 1);
      __syncwarp();
      uint4 weights[kSpanPieces][2] = {};
      uint4 x[kSpanPieces][1];
#pragma unroll
      for (int i = 0; i < kSpanPieces; ++i) weights[i][0] = in_slot(lane() / 4, 4 * i + lane() % 4);
      __syncwarp();
      refill(number + m_.slots * kStep);
#pragma unroll
      for (int i = 0; i < kSpanPieces; ++i) x[i][0] = input[own.span].values[4 * i + lane() % 4];
      float products[1][4] = {};
      multiply_pieces(m_.matrices[0].dtype, weights, x, products);
      if (lane() % 4 == lane() / 8)
        sums[(own.row / kPanelRows * m_.spans + own.span) * kPanelRows + own.row % kPanelRows] =
            (lane() / 4 % 2 == 0 ? products[0][0] : products[0][1]) * input[own.span].scale;
    }
  }

 private:
  static constexpr int kStep = kMatVecWarps * kSlotSpans;

  __device__ static int first() { return threadIdx.x / kWarp * kSlotSpans; }
  /// Odd spans have the halves of each line swapped, which puts a fragment's loads in different banks.
  __device__ uint4& in_slot(int span, int vector) const { return slots_[oldest_][span][vector ^ span % 2 * 4]; }

  /// Eight lanes copy a span, a line at a time.
  __device__ __forceinline__ void refill(int number) {
#pragma unroll
    for (int half = 0; half < 2 && number < end_; ++half) {
      const int span = 4 * half + lane() / 8;
      const RowSpan own(m_, number + span);
      const std::byte* from = own.data(m_, state_);
#pragma unroll
      for (int line = 0; line < 4; ++line) {
        const int vector = 8 * line + lane() % 8;
        const bool is_real = from != nullptr && vector * kVec8 < own.columns(m_);
        copy_async(&in_slot(span, vector), is_real ? from + 16 * vector : m_.matrices[0].data, is_real, cache_policy());
      }
    }
    commit_copies();
    oldest_ = oldest_ + 1 == m_.slots ? 0 : oldest_ + 1;
  }

  const MatVec& m_;
  const MatVecState& state_;
  Slot* slots_;
  int end_;
  int oldest_ = 0;
};

/// Dense weights may still be being written, so before the wait a thread only asks the cache for one span. Where that
/// would not cover the block's, only the first few do, and the launch before asks for more as it ends.
__device__ inline void prefetch_dense(const MatVec& m, const MatVecState& state, int units) {
  const int spans = units * kPanelRows;
  if (threadIdx.x >= (spans <= kMatVecThreads ? spans : kMatVecThreads / 4)) return;
  const RowSpan own(m, threadIdx.x);
  if (const std::byte* data = own.data(m, state); data != nullptr)
    prefetch(data, own.columns(m) * kernels::float_bytes(state.panels[own.row / kPanelRows].dtype));
}

}  // namespace frit::cuda
