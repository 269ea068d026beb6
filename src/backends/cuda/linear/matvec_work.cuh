// What a mat-vec has to do, and which panels each of its blocks owns.
#pragma once

#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/linear/packed_layout.hpp"
#include "cuda/linear/products.hpp"
#include "cuda/runtime/pacer.cuh"
#include "cuda/runtime/prefetch.cuh"

namespace frit::cuda {

/// With more threads, too few registers are left to hold a span.
inline constexpr int kMatVecThreads = 256;
inline constexpr int kMatVecWarps = kMatVecThreads / kWarp;
/// The most that a team or a warp has.
inline constexpr int kMatVecSlots = 2;
inline constexpr int kMaxPanels = kMatVecThreads / kPanelRows;
inline constexpr int kMaxJoinedSpans = 128;

/// The experts that each token has chosen, which a mat-vec joins into one matrix. Each is padded to whole spans.
struct Choices {
  enum class Join : uint8_t { none, rows, columns };

  /// The expert's first row in the weights, or -1 for an id that is out of range.
  __device__ int first_row(int choice) const {
    const int64_t id = PendingIndex(ids, blockIdx.y * k + choice).get();
    return faults.check(id, experts, Fault::expert_id) ? int(id) * rows : -1;
  }

  /// For a row of the joined matrix, from the biases of all experts. Joined columns add up theirs, times the gates.
  __device__ float bias_of(Floats biases, int row) const {
    const auto of_choice = [&](int choice, int inside) {
      const int64_t id = ids[blockIdx.y * k + choice];
      return id >= 0 && id < experts && inside < rows ? biases[id * rows + inside] : 0;
    };
    if (join == Join::rows) return of_choice(row / (spans * kSpanValues), row % (spans * kSpanValues));
    float sum = 0;
#pragma unroll 4
    for (int choice = 0; choice < k; ++choice) sum = fmaf(gates[blockIdx.y * k + choice], of_choice(choice, row), sum);
    return sum;
  }

  Join join;
  int k;
  int experts;
  /// Of each expert: its rows, and its spans along the axis that is joined.
  int rows;
  int spans;
  kernels::Indices ids;
  const float* gates;
  kernels::Faults faults;
};

/// Each head of head_linear has rows of its own in the weight, the input and the output, and equally many blocks. Any
/// other product is one head.
struct Heads {
  static constexpr int kFractionBits = 40;

  /// This block's. It may be beyond the last.
  __device__ int own() const { return blockIdx.x * block_reciprocal >> kFractionBits; }
  __device__ int block() const { return blockIdx.x - own() * blocks_each; }
  __device__ int input_row() const { return blockIdx.y * count + own(); }

  int count;
  int blocks_each;
  /// Rounded up, or 0 for one head.
  uint64_t block_reciprocal;
};

struct MatVec : Products {
  __device__ bool joins(Choices::Join how) const { return choices.join == how; }
  /// When the block's copy with this number is due, of which each warp has one for each slot.
  __device__ int due(int copy) const { return delay + copy * pace; }

  uint32_t span_reciprocal;  ///< 2^20 / spans, rounded up
  /// Blocks take whole runs of items. A run is one item, or a head that must be finished in one block. Each has
  /// `runs_each`, and the first `longer_blocks` one more.
  int runs_each;
  int longer_blocks;
  int run_items;
  bool has_whole_heads;
  Epilogue epilogue;
  /// How many units each team has on their way into shared memory, the room for each, and where the first lies.
  int slots;
  int slot_bytes;
  int slots_at;
  /// The cycles before the first of the copies that start ahead of the turn, and from one warp's to the next's.
  int delay;
  int pace;
  /// A later launch's weights, which are asked for after those copies and at the end.
  WeightPrefetch while_waiting;
  WeightPrefetch at_end;
  /// The first threads, if they prepare their rows' epilogues while the others bring in the input.
  int preparers;
  /// Where the codebooks lie in shared memory, or 0 if no weight needs them.
  int codebooks_at;
  Rotary rotary;
  Floats head_norms[3];
  Choices choices;
  Heads heads;
};

__device__ inline int panel_of(const MatVec& m, int unit) { return unit * m.span_reciprocal >> 20; }

struct alignas(16) Panel {
  const std::byte* data;  ///< null if its rows are padding
  int first_row;
  uint16_t unit_bytes;
  uint8_t matrix;
  DType dtype;
};

/// Shared memory whose size does not depend on the call.
struct MatVecState {
  Panel panels[kMaxPanels];
  /// For joined columns: how far each span lies beyond where it would in one matrix.
  int64_t span_jumps[kMaxJoinedSpans];
  Barrier turn;
};

__device__ inline Panel find_panel(const MatVec& m, int item, int side) {
  const auto items_of = [&](int matrix) { return (m.matrices[matrix].rows + 2 * kPanelRows - 1) / (2 * kPanelRows); };
  int matrix = m.is_gated ? side : 0;
  for (; !m.is_gated && item >= items_of(matrix); ++matrix) item -= items_of(matrix);
  int panel = m.is_gated ? item : 2 * item + side;
  if (m.epilogue == Epilogue::rope_and_cache) {
    const int apart = m.rotary.interleaved || m.has_whole_heads ? 1 : m.rotary.dim / 16;
    panel = 2 * item - item % apart + side * apart;
  }
  const WeightMatrix& weight = m.matrices[matrix];
  const int row = panel * kPanelRows;
  int stored_row = row < weight.rows ? m.heads.own() * weight.rows + row : -1;
  if (m.joins(Choices::Join::rows)) {
    const int choice = row / (m.choices.spans * kSpanValues);
    const int inside = row - choice * m.choices.spans * kSpanValues;
    const int first = m.choices.first_row(choice);
    stored_row = first >= 0 && inside < m.choices.rows ? first + inside : -1;
  }
  return {stored_row >= 0 ? weight.data + stored_row * weight.row_bytes : nullptr, row, uint16_t(weight.unit_bytes),
          uint8_t(matrix), weight.dtype};
}

/// An id that is out of range has inputs of zero, so any expert will do.
__device__ inline int64_t find_span_jump(const MatVec& m, int span) {
  const int choice = span / m.choices.spans;
  return ::max(m.choices.first_row(choice), 0) * m.matrices[0].row_bytes -
         choice * m.choices.spans * m.matrices[0].unit_bytes;
}

}  // namespace frit::cuda
