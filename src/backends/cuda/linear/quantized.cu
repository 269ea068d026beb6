// Packing, unpacking and dequantising weights.
#include "cuda/linear/blocks.cuh"
#include "cuda/runtime/vec8.cuh"
#include "kernels/formats/lookup.hpp"
#include "kernels/formats/quantize.hpp"

namespace frit::cuda {
namespace {

using kernels::load;
using kernels::store;

struct Table {
  std::byte* data;
  int64_t row_bytes;
  int64_t rows;
  int64_t columns;
  DType dtype;
  bool packed;
};

Table bind_table(const Run& run, const Tensor& x) {
  return {run.data(x), x.byte_strides()[0], x.size(0), x.size(1), x.dtype(), x.is_packed()};
}

struct Lookup {
  Table table;
  kernels::Indices ids;
  Rows y;
  kernels::Faults faults;
  Fault fault;

  /// The table's row for a row of the output, or -1.
  __device__ int64_t source_of(int64_t row) const {
    if (!ids) return row;
    return faults.check(ids[row], table.rows, fault) ? ids[row] : -1;
  }
};

/// A thread owns one element.
struct FetchDense : Lookup {
  __device__ void operator()(int64_t i) const {
    const int64_t row = quotient(i, table.columns);
    const int64_t column = i - row * table.columns;
    const int64_t source = source_of(row);
    y[row].set(column, source >= 0 ? Floats{table.data + source * table.row_bytes, table.dtype}[column] : 0.0F);
  }
};

constexpr int kDecodeThreads = kPanelRows * kWarp;
constexpr int kSpansPerBlock = 4;

/// A block owns a few spans of eight rows. A lane dequantises eight values at a time, and four neighbours write 32 in a
/// row, so that a warp reads whole lines of a packed panel and writes whole sectors.
template <DType kDType>
__global__ __launch_bounds__(kDecodeThreads) void dequantise(const __grid_constant__ Lookup call, int64_t rows) {
  wait_for_previous_grid();
  const Table& table = call.table;
  constexpr int kTileColumns = kSpansPerBlock * kSpanValues;
  const int64_t across = (table.columns + kTileColumns - 1) / kTileColumns;
  for (int64_t tile = blockIdx.x; tile < (rows + kPanelRows - 1) / kPanelRows * across; tile += gridDim.x) {
    const int64_t panel = quotient(tile, across);
    const int64_t row = panel * kPanelRows + threadIdx.x / 4 % kPanelRows;
    if (row >= rows) continue;
    const int64_t source = call.source_of(row);
    const unsigned inside = threadIdx.x / kWarp * 32 + threadIdx.x % 4 * kVec8;
    if (source < 0) [[unlikely]] {
      const int64_t first = (tile - panel * across) * kTileColumns;
      const int64_t last = ::min(first + kTileColumns, table.columns);
      for (int64_t column = first + inside; column < last; column += kSpanValues) store_vec8(call.y[row] + column, {});
      continue;
    }
    with_format(kDType, [&]<class Format>(Format) {
#pragma unroll
      for (int span = 0; span < kSpansPerBlock; ++span) {
        const uint64_t column = (tile - panel * across) * kTileColumns + span * kSpanValues + inside;
        if (column >= uint64_t(table.columns)) break;
        store_vec8(call.y[row] + column,
                   dequantise_vec8<Format>(table.data, table.row_bytes, table.packed, source, column));
      }
    });
  }
}

void plan_rows(const kernels::LookupCall& call, PlanBuilder& plan) {
  plan.launch([=](const Run& run) {
    const Lookup lookup{bind_table(run, call.table), kernels::indices(run, call.ids), kernels::rows(run, call.y),
                        kernels::faults(run), call.fault};
    if (!is_block(call.table.dtype())) return Loop::launch(run, call.y.elements(), FetchDense{lookup});
    const int64_t tiles = ceil_div(call.y.size(0), kPanelRows) * ceil_div(call.y.size(1), kSpansPerBlock * kSpanValues);
    const auto kernel = with_block_dtype(call.table.dtype(), [](auto dtype) { return &dequantise<dtype.value>; });
    launch(run, kernel, {tiles, kDecodeThreads}, lookup, call.y.size(0));
  });
}

/// A thread owns as many bytes of the packed matrix as a file's blocks are aligned to: two, or one if their size is
/// odd.
struct Relayout {
  Table packed;
  Table plain;
  bool packing;

  __device__ void operator()(int64_t i) const {
    with_format(packed.dtype, [&]<class Format>(Format) {
      using Unit = std::conditional_t<Format::kLooseBytes == 1, uint8_t, uint16_t>;
      const int64_t first = i * int64_t{sizeof(Unit)};
      const int64_t row = quotient(first, packed.row_bytes);
      const int64_t in_row = first - row * packed.row_bytes;
      const int64_t block = in_row / kBlockBytes<Format>;
      const int byte = in_row % kBlockBytes<Format>;
      const PackedBlock<Format> place(packed.data, packed.row_bytes, row, block);
      const int in_words = byte - Format::kWordsAt;
      std::byte* there = Format::kLooseBytes > 0 && byte == Format::kLooseAt
                             ? place.loose_address()
                             : place.word_address(in_words / 4) + in_words % 4;
      std::byte* here = plain.data + row * plain.row_bytes + in_row;
      const bool padding = row >= plain.rows || block * Format::kValues >= plain.columns;
      if (packing) store<Unit>(there, padding ? 0 : load<Unit>(here));
      if (!packing && !padding) store(here, load<Unit>(there));
    });
  }
};

/// Later launches begin only when the ones before this have ended.
__global__ void end_overlap() {}

void plan_layout_change(const Tensor& from, const Tensor& to, PlanBuilder& plan) {
  plan.launch([=](const Run& run) {
    const Tensor& packed = to.is_packed() ? to : from;
    const Relayout body{bind_table(run, packed), bind_table(run, to.is_packed() ? from : to), to.is_packed()};
    Loop::launch(run, TensorAccess::footprint(packed) / (2 - info(packed.dtype()).bytes % 2), body);
    if (to.is_packed()) launch(run, end_overlap, {.blocks = 1, .threads = 1, .may_overlap = false});
  });
}

template <class Op>
constexpr auto plan_lookup = kernels::plan_lookup<Op, plan_rows, kVec8Alignment>;

const Kernel<ops::Quantize> quantize(kernels::kWrittenBlocks, kernels::plan_quantize<Loop>);
const Kernel<ops::Dequantize> dequantize(kBlocks, plan_lookup<ops::Dequantize>);
const Kernel<ops::Embedding> embedding(kWeights, plan_lookup<ops::Embedding>);
const Kernel<ops::Pack> pack(kWeights, kernels::plan_pack<plan_layout_change>);
const Kernel<ops::Unpack> unpack(kWeights, kernels::plan_unpack<plan_layout_change>);

}  // namespace
}  // namespace frit::cuda
