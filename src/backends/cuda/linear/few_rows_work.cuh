// What a product of few rows has to do, and the tasks of each of its blocks.
#pragma once

#include "cuda/linear/token_octets.hpp"
#include "cuda/linear/token_spans.cuh"
#include "cuda/runtime/prefetch.cuh"

namespace frit::cuda::few_rows {

inline constexpr int kItemRows = 2 * kPanelRows;

struct Work {
  Products products;
  const std::byte* octets;
  const float* squares;
  /// For each tile of tokens: those of each matrix, and of all.
  int items_of[Projection::kMostMatrices];
  int items_each;
  /// The tasks of an item, and their spans.
  int ways;
  int task_spans;
  /// Of a warp's ring. A slot holds one span of two panels.
  int slots;
  int slot_bytes;
  /// Places in shared memory, after any codebooks. Where there are no partial sums, there may be a copy of the octets.
  int tasks_at;
  int partials_at;
  int copied_bytes;
  int rings_at;
  WeightPrefetch upcoming;
};

struct alignas(16) Task {
  /// From its first span on. Where there is no such panel, it is some other.
  const std::byte* panels[2];
  int spans;
  int first_span;
  int unit_bytes;
  DType dtype;
  uint8_t matrix;
  int token_tile;
  /// Its own, and that of the warp's next task, or some other.
  int first_octet;
  int following_octet;
  int first_output;
  RowTile tokens;
};

__device__ inline int warp_count() { return blockDim.x / kWarp; }

__device__ inline uint32_t* block_codebooks() { return block_memory<uint32_t>(); }
__device__ inline Task* block_tasks(const Work& work) { return block_memory<Task>(work.tasks_at); }

__device__ inline Task find_task(const Work& work, int64_t item, int way, int height) {
  const Products& p = work.products;
  Task task{.first_span = way * work.task_spans, .token_tile = int(quotient(item, work.items_each))};
  task.tokens = p.token_tile(task.token_tile, height);
  task.spans = task.tokens.expert < 0 ? 1 : ::min(work.task_spans, p.spans - task.first_span);
  task.first_octet = task.following_octet = (task.token_tile * p.spans + task.first_span) * (height / kOctetTokens);
  int place = item - int64_t{task.token_tile} * work.items_each;
  for (; place >= work.items_of[task.matrix]; ++task.matrix) place -= work.items_of[task.matrix];
  task.first_output = place * (p.is_gated ? kPanelRows : kItemRows);
  for (int side = 0; side < 2; ++side) {
    const WeightMatrix& matrix = p.matrices[p.is_gated ? side : task.matrix];
    const bool is_further = side == 1 && !p.is_gated && task.first_output + kPanelRows < matrix.rows;
    const int row = ::max(task.tokens.expert, 0) * matrix.rows + task.first_output + is_further * kPanelRows;
    task.unit_bytes = matrix.unit_bytes;
    task.dtype = matrix.dtype;
    task.panels[side] = matrix.data + row * matrix.row_bytes +
                        int64_t{task.first_span} * (work.slots > 0 ? matrix.unit_bytes : 2 * kSpanValues);
  }
  return task;
}

template <int kOctets>
using Sums = float[kOctets][4];

/// The sums of a task's spans, in the order of `kWays`.
template <int kOctets>
class Totals {
 public:
  __device__ explicit Totals(int spans) : way_spans_(spans_of_way(spans)), left_(way_spans_) {}

  __device__ __forceinline__ void add(const Sums<kOctets>& of_span) {
    for_each([&](int octet, int i) { of_way_[octet][i] += of_span[octet][i]; });
    if (--left_ == 0) end_way();
  }
  __device__ __forceinline__ Sums<kOctets>& end_way() {
    for_each([&](int octet, int i) { all_[octet][i] += of_way_[octet][i], of_way_[octet][i] = 0; });
    left_ = way_spans_;
    return all_;
  }

 private:
  __device__ __forceinline__ static void for_each(const auto& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i) visit(i / 4, i % 4);
  }

  Sums<kOctets> all_ = {};
  Sums<kOctets> of_way_ = {};
  int way_spans_;
  int left_;
};

}  // namespace frit::cuda::few_rows
