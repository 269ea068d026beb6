// What becomes of a mat-vec's sums. A thread owns one of its block's rows, and prepares for it while the weights
// arrive.
#pragma once

#include "cuda/attention/rotation.cuh"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/matvec_work.cuh"
#include "cuda/linear/token_spans.cuh"

namespace frit::cuda {

struct alignas(16) RowEpilogue {
  kernels::CachedRow place;  ///< null if it is not stored
  float addend;
  /// The factors of the row and, if it rotates, of its partner, which is this many rows further on.
  RotaryFactors factors;
  int16_t partner;
  bool is_cached;
  bool is_normalised;
};

/// Gives a row its norm's weight, one of q or k its rotation, and one of k or v its place in the cache.
__device__ inline void prepare_for_attention(const MatVec& m, int matrix, unsigned row, RowEpilogue& own) {
  const Rotary& rotary = m.rotary;
  const int at = row % rotary.dim;
  const bool is_second = rotary.interleaved ? at % 2 == 1 : at >= rotary.pairs;
  const int pair = rotary.interleaved ? at / 2 : at - is_second * rotary.pairs;
  const bool rotates = matrix < 2 && pair < rotary.pairs;
  own.partner = !rotates ? 0 : (is_second ? -1 : 1) * (rotary.interleaved ? 1 : rotary.pairs);
  const Floats norm = m.head_norms[matrix];
  const float2 weights = norm ? float2{norm[at], norm[at + own.partner]} : float2{1, 1};
  const float frequency = rotates ? rotary.frequencies[pair] : 0;
  const int64_t position = rotary.positions[blockIdx.y];
  if (matrix > 0) {
    const kernels::Slot slot = rotary.paging.slot_to_write(blockIdx.y / rotary.tokens_per_sequence, position);
    own.place = slot.page >= 0 ? rotary.caches[matrix - 1].at(slot, row / rotary.dim) + at : kernels::CachedRow{};
  }
  own.factors =
      RotaryFactors::of(RotaryFactors::at(position, frequency), rotates ? rotary.magnitude : 1, weights, is_second);
  own.is_cached = matrix > 0;
  own.is_normalised = bool(norm);
}

__device__ inline RowEpilogue prepare_epilogue(const MatVec& m, const MatVecState& state) {
  const Panel& panel = state.panels[threadIdx.x / kPanelRows];
  const WeightMatrix& matrix = m.matrices[panel.matrix];
  const int row = panel.first_row + threadIdx.x % kPanelRows;
  RowEpilogue own{.factors = {1, 0}};
  if (row >= matrix.rows) return own;
  if (const Floats y = matrix.y[m.heads.input_row()] + row; matrix.y) own.place = {y.data, y.dtype};
  if (matrix.bias) own.addend = m.joins(Choices::Join::none) ? matrix.bias[row] : m.choices.bias_of(matrix.bias, row);
  if (m.residual) own.addend += m.residual[blockIdx.y][row];
  if (m.epilogue == Epilogue::rope_and_cache) prepare_for_attention(m, panel.matrix, row, own);
  if (m.joins(Choices::Join::rows) && panel.data != nullptr) {
    own.factors.own = m.choices.gates[blockIdx.y * m.choices.k + row / (m.choices.spans * kSpanValues)];
  }
  return own;
}

/// With whole heads in the block: applies the head's norm, if it has one, and gives the partner's value likewise.
__device__ inline float2 meet_in_head(const MatVec& m, const RowEpilogue& own, float value) {
  __shared__ float values[kMatVecThreads];
  __shared__ float parts[kMatVecThreads / kHeadPart];
  values[threadIdx.x] = value;
  const float part = squares_of_part(value);
  if (threadIdx.x % kHeadPart == 0) parts[threadIdx.x / kHeadPart] = part;
  __syncthreads();
  float squares = 0;
  const int first = (threadIdx.x - threadIdx.x % m.rotary.dim) / kHeadPart;
  for (int i = 0; own.is_normalised && i < m.run_items; ++i) squares += parts[first + i];
  const float scale = own.is_normalised ? head_scale(squares, m.rotary.dim, m.eps) : 1;
  return {value * scale, values[threadIdx.x + own.partner] * scale};
}

template <class InputSpan>
__device__ void finish_rows(const MatVec& m, const RowEpilogue* epilogues, const InputSpan* input, const float* sums,
                            bool has_row) {
  const RowEpilogue own = has_row ? epilogues[threadIdx.x] : RowEpilogue{};
  const float* mine = sums + threadIdx.x / kPanelRows * m.spans * kPanelRows + threadIdx.x % kPanelRows;
  const auto [sum, squares] = add_spans(has_row ? m.spans : 0, [&](int span) {
    return float2{mine[span * kPanelRows], input[span].squares};
  });
  float value = fmaf(sum, norm_scale(m, squares), own.addend);
  const float2 pair = m.has_whole_heads ? meet_in_head(m, own, value)
                                        : float2{value, shuffle_xor(value, m.rotary.interleaved ? 1 : kPanelRows)};
  value = m.is_gated ? activate(m.activation, pair.x, pair.y) : pair.x;
  value = own.partner != 0 ? own.factors.apply(value, pair.y) : value * own.factors.own;
  if (own.place.data == nullptr) return;
  if (own.is_cached) return own.place.set(0, value);
  own.place.floats().set(0, value);
}

}  // namespace frit::cuda
