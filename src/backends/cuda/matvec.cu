// The mat-vec behind every projection of a decode step.
//
// A block owns some items. An item is two panels of eight rows whose results belong together: gate and up, or the two
// halves of a rotary pair. Eight lanes own a unit, which is one span of one panel, with a row in each lane: so all
// lanes run the same unrolled decoding, and read the same activations from shared memory. Units' sums meet in shared
// memory, in a fixed order.
//
// Every block rounds (and normalises) the whole input for itself, which is quicker than another launch. There is one
// block for each multiprocessor, taking half of its registers, so the next launch moves in beside it and asks the L2
// cache for its first weights while it waits. Memory then stays busy across the gaps. A prefetch cannot go stale, so
// this is safe even for a weight that the previous launch writes.
#include "cuda/matvec.hpp"

#include "args/quantized.hpp"
#include "cuda/spans.cuh"
#include "shared/paging.hpp"
#include "shared/rotation.hpp"

namespace frit::cuda {
namespace {

/// Each row of input reads the weights again. Beyond this many, decoding them once for cuBLASLt is quicker.
constexpr int kMaxRows = 8;
constexpr int kMaxUnits = 1024;
/// With more threads, too few registers are left to hold a span.
constexpr int kThreads = 256;
constexpr int kMaxPanels = kThreads / kPanelRows;
constexpr int kMaxHeadDim = 256;
/// The weights that a block asks for while it waits: about 15 MB on an H100, of a 50 MB cache.
constexpr int kEarlyUnits = 96;

struct Matrix {
  const std::byte* data;
  int64_t row_bytes;
  int rows;
  int unit_bytes;
  DType dtype;
  Floats bias;
};

struct Rotary {
  int dim;
  bool interleaved;
  int pairs;
  Floats frequencies;
  shared::Indices positions;
  int tokens_per_sequence;
  shared::Paging paging;
  shared::Cache caches[2];
};

struct MatVec {
  Rows x;
  Floats norm_weight;
  float eps;
  int columns;
  int spans;
  uint32_t span_reciprocal;  ///< 2^20 / spans, rounded up
  int items;
  int count;
  Matrix matrices[3];
  Rows residual;
  Rows y;
  Rotary rotary;
};

struct Panel {
  const std::byte* data;  ///< null past the end of the matrix
  int first_row;
  uint16_t unit_bytes;
  uint8_t matrix;
  DType dtype;
};

/// Shared memory whose size does not depend on the call.
struct BlockState {
  Panel panels[kMaxPanels];
  float squares[kWarp];
  float2 turns[kMaxHeadDim / 2];
  int64_t page;
  int64_t slot;
};

__device__ Panel find_panel(const MatVec& m, int item, int side) {
  int matrix = m.count == 2 ? side : 0;
  int panel = m.count == 2 ? item : 2 * item + side;
  if (m.count == 3) {
    for (; matrix < 2 && item >= m.matrices[matrix].rows / 16; ++matrix) item -= m.matrices[matrix].rows / 16;
    const int apart = m.rotary.interleaved ? 1 : m.rotary.dim / 16;
    panel = 2 * item - item % apart + side * apart;
  }
  const Matrix& weight = m.matrices[matrix];
  const int row = panel * kPanelRows;
  return {row < weight.rows ? weight.data + row * weight.row_bytes : nullptr, row, uint16_t(weight.unit_bytes),
          uint8_t(matrix), weight.dtype};
}

__device__ int panel_of(const MatVec& m, int unit) { return unit * m.span_reciprocal >> 20; }

/// Both are multiples of 16.
__device__ void prefetch(const std::byte* at, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(bytes));
#endif
}

__device__ void prefetch_unit(const MatVec& m, const BlockState& state, int unit) {
  const int index = panel_of(m, unit);
  const Panel panel = state.panels[index];
  if (panel.data != nullptr) prefetch(panel.data + (unit - index * m.spans) * panel.unit_bytes, panel.unit_bytes);
}

__device__ float multiply_unit(const MatVec&, const Panel& panel, int span, const RoundedSpan& x) {
  return with_format(panel.dtype, [&]<class Format>(Format) {
    return multiply_span<Format>(panel.data + span * Span<Format>::kBytes, threadIdx.x % kPanelRows, x);
  });
}

/// Dense rows are not interleaved, so here the eight lanes read each row together.
__device__ float multiply_unit(const MatVec& m, const Panel& panel, int span, const WideSpan& x) {
  constexpr int kRowsAtOnce = 4;
  const int lane = threadIdx.x % kPanelRows;
  const unsigned team = 0xFFU << (threadIdx.x % kWarp - lane);
  const Matrix& matrix = m.matrices[panel.matrix];
  float mine = 0;
#pragma unroll 1
  for (int first = 0; first < kPanelRows; first += kRowsAtOnce) {
    float sums[kRowsAtOnce] = {};
    for (int at = lane * kOctet; at < kSpanValues && span * kSpanValues + at < m.columns; at += kPanelRows * kOctet) {
      RawOctet raw[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const Floats row{const_cast<std::byte*>(panel.data) + (first + i) * matrix.row_bytes, panel.dtype};
        if (panel.first_row + first + i < matrix.rows) raw[i] = RawOctet(row + (span * kSpanValues + at));
      }
      const Octet inputs = load_octet({(std::byte*)(x.values + at), DType::f32});
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const Octet weights = raw[i].as(panel.dtype);
        for (int k = 0; k < kOctet; ++k) sums[i] += weights[k] * inputs[k];
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const float sum = reduce_lanes(sums[i], Add(), kPanelRows, team);
      if (lane == first + i) mine = sum;
    }
  }
  return mine;
}

/// Brings the token's input, times the norm's weight, into shared memory. The norm's scale is applied at the end.
template <class InputSpan>
__device__ void load_input(const MatVec& m, InputSpan* input, BlockState& state) {
  constexpr int kAtOnce = 4;
  const Floats x = m.x[blockIdx.y];
  const int step = kThreads * kOctet;
  float squares = 0;
  for (int first = threadIdx.x * kOctet; first < m.spans * kSpanValues; first += kAtOnce * step) {
    RawOctet raw[kAtOnce];
    RawOctet raw_weights[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k * step >= m.spans * kSpanValues) break;
      // The lanes in a short span's padding load the last octet again, which keeps the warp together.
      const int column = ::min(first + k * step, m.columns - kOctet);
      raw[k] = RawOctet(x + column);
      if (m.norm_weight) raw_weights[k] = RawOctet(m.norm_weight + column);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const unsigned column = first + k * step;
      if (column >= unsigned(m.spans * kSpanValues)) break;
      Octet values = raw[k].as(x.dtype);
      for (int i = 0; i < kOctet; ++i) values[i] = column < unsigned(m.columns) ? values[i] : 0;
      if (m.norm_weight) {
        const Octet weights = raw_weights[k].as(m.norm_weight.dtype);
        for (int i = 0; i < kOctet; ++i) squares += values[i] * values[i], values[i] *= weights[i];
      }
      stage_input(values, column % kSpanValues, input[column / kSpanValues]);
    }
  }
  if (!m.norm_weight) return;
  squares = reduce_lanes(squares, Add());
  if (threadIdx.x % kWarp == 0) state.squares[threadIdx.x / kWarp] = squares;
}

/// The bias and the residual of the block's `i`-th row.
__device__ float load_addend(const MatVec& m, const BlockState& state, int i) {
  const Panel& panel = state.panels[i / kPanelRows];
  const Matrix& matrix = m.matrices[panel.matrix];
  const int row = panel.first_row + i % kPanelRows;
  if (row >= matrix.rows) return 0;
  return (matrix.bias ? matrix.bias[row] : 0) + (m.residual ? m.residual[blockIdx.y][row] : 0);
}

/// The last warps do this while the others start on the weights.
__device__ void prepare_rotation(const Rotary& rotary, BlockState& state) {
  const int pair = kThreads - 1 - threadIdx.x;
  if (pair >= rotary.dim / 2) return;
  const int64_t position = rotary.positions[blockIdx.y];
  const auto turn = pair < rotary.pairs ? shared::Turn::by(position * rotary.frequencies[pair]) : shared::Turn();
  state.turns[pair] = {turn.cos, turn.sin};
  if (pair > 0) return;
  const shared::Slot slot = rotary.paging.slot_to_write(blockIdx.y / rotary.tokens_per_sequence, position);
  state.page = slot.page;
  state.slot = slot.index;
}

/// `partner` is the other result of the item that `value` pairs with.
__device__ void write_result(const MatVec& m, const BlockState& state, int i, float value, float partner) {
  const Panel& panel = state.panels[i / kPanelRows];
  const int row = panel.first_row + i % kPanelRows;
  if (row >= m.matrices[panel.matrix].rows) return;
  if (m.count == 2) value = value / (1 + expf(-value)) * partner;
  if (m.count == 3) {
    const Rotary& rotary = m.rotary;
    const int at = row % rotary.dim;
    const bool second = rotary.interleaved ? at % 2 == 1 : at >= rotary.pairs;
    const int pair = rotary.interleaved ? at / 2 : at % rotary.pairs;
    const shared::Turn turn{state.turns[pair].x, state.turns[pair].y};
    if (panel.matrix < 2 && pair < rotary.pairs)
      value = second ? turn.second(partner, value) : turn.first(value, partner);
    if (panel.matrix > 0 && state.page >= 0) {
      rotary.caches[panel.matrix - 1].at({state.page, state.slot}, row / rotary.dim).set(at, value);
    }
  }
  if (panel.matrix == 0) m.y[blockIdx.y].set(row, value);
}

/// A thread owns one of the block's rows.
__device__ void finish(const MatVec& m, const BlockState& state, const float* sums, int panels, float addend) {
  float scale = 1;
  if (m.norm_weight) {
    const unsigned lane = threadIdx.x % kWarp;
    scale = rsqrtf(reduce_lanes(lane < kThreads / kWarp ? state.squares[lane] : 0, Add()) / m.columns + m.eps);
  }
  const int distance = m.count == 3 && m.rotary.interleaved ? 1 : kPanelRows;
  const int i = threadIdx.x;
  const bool active = i < panels * kPanelRows;
  float value = 0;
  if (active) {
    const float* mine = sums + i / kPanelRows * m.spans * kPanelRows + i % kPanelRows;
#pragma unroll 8
    for (int span = 0; span < m.spans; ++span) value += mine[span * kPanelRows];
    value = value * scale + addend;
  }
  const float partner = shuffle_xor(value, distance);
  if (active) write_result(m, state, i, value, partner);
}

template <class InputSpan>
__global__ __launch_bounds__(kThreads, 2) void matvec(const __grid_constant__ MatVec m) {
  extern __shared__ int4 storage[];
  __shared__ BlockState state;
  auto* input = reinterpret_cast<InputSpan*>(storage);
  auto* sums = reinterpret_cast<float*>(input + m.spans);
  const int first_item = int64_t{m.items} * blockIdx.x / gridDim.x;
  const int panels = 2 * (int64_t{m.items} * (blockIdx.x + 1) / gridDim.x - first_item);
  const int units = panels * m.spans;

  release_next();
  if (m.norm_weight && blockIdx.x == 0 && threadIdx.x == 0) {
    prefetch(m.norm_weight.data, m.columns * shared::float_bytes(m.norm_weight.dtype));
  }
  if (threadIdx.x < panels) state.panels[threadIdx.x] = find_panel(m, first_item + threadIdx.x / 2, threadIdx.x % 2);
  __syncthreads();
  if (std::is_same_v<InputSpan, RoundedSpan> && threadIdx.x < ::min(units, kEarlyUnits))
    prefetch_unit(m, state, threadIdx.x);
  await_previous();

  const float addend = threadIdx.x < panels * kPanelRows ? load_addend(m, state, threadIdx.x) : 0;
  load_input(m, input, state);
  __syncthreads();
  if (m.count == 3) prepare_rotation(m.rotary, state);

  for (int unit = threadIdx.x / kPanelRows; unit < units; unit += kThreads / kPanelRows) {
    const int index = panel_of(m, unit);
    const int span = unit - index * m.spans;
    const Panel panel = state.panels[index];
    sums[unit * kPanelRows + threadIdx.x % kPanelRows] =
        panel.data != nullptr ? multiply_unit(m, panel, span, input[span]) : 0;
  }
  __syncthreads();
  finish(m, state, sums, panels, addend);
}

bool covers(const MatVecCall& call) {
  const int64_t columns = call.x.size(-1);
  if (columns == 0 || columns % kOctet != 0 || call.x.elements() / columns > kMaxRows) return false;
  for (const Tensor& weight : call.weights) {
    const bool blocks = is_block(weight.dtype());
    if (blocks != is_block(call.weights[0].dtype()) || weight.size(0) > INT32_MAX / 4) return false;
    if (!blocks && !fits_octets(weight)) return false;
  }
  if (call.attention == nullptr) return true;
  const ops::NormQkvRope& op = *call.attention;
  if (op.q_norm_weight || op.k_norm_weight) return false;  // A head is spread over several blocks.
  const int64_t dim = op.key_cache.size(3);
  return dim % 16 == 0 && dim <= kMaxHeadDim && (op.style == "interleaved" || 2 * op.frequencies.size(0) == dim) &&
         ops::has_dense_rows(op.key_cache) && ops::has_dense_rows(op.value_cache);
}

Rotary bind_rotary(const Run& run, const ops::NormQkvRope& op) {
  return {int(op.key_cache.size(3)),
          op.style == "interleaved",
          int(op.frequencies.size(0)),
          shared::floats(run, op.frequencies),
          shared::indices(run, op.positions),
          int(op.x.size(1)),
          shared::bind_paging(run, op.key_cache, op.page_table),
          {shared::bind_cache(run, op.key_cache), shared::bind_cache(run, op.value_cache)}};
}

/// The call with every tensor in the layout that the kernel reads.
MatVecCall staged(const MatVecCall& given, PlanBuilder& plan) {
  MatVecCall call = given;
  call.x = ops::input_rows(plan, call.x, kOctetAlignment);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight, kOctetAlignment);
  for (Tensor& weight : call.weights) {
    if (is_block(weight.dtype()) && !weight.is_packed()) weight = plan(ops::Pack{weight});
  }
  for (Tensor& bias : call.biases) bias = ops::dense_rows(plan, bias);
  call.residual = ops::input_rows(plan, call.residual);
  call.y = ops::output_as(plan, call.y, {call.x.size(0), call.weights[0].size(0)});
  call.attention = nullptr;
  return call;
}

}  // namespace

bool plan_matvec(const MatVecCall& given, PlanBuilder& plan) {
  if (!covers(given)) return false;
  const bool blocks = is_block(given.weights[0].dtype());
  const int64_t spans = ceil_div(given.x.size(-1), kSpanValues);
  const int64_t input_bytes = spans * (blocks ? sizeof(RoundedSpan) : sizeof(WideSpan));
  constexpr int kUnitBytes = kPanelRows * sizeof(float);
  const int64_t room = std::min<int64_t>(kMaxUnits, (kMaxSharedBytes - input_bytes) / kUnitBytes);
  const int64_t most_items = std::min<int64_t>(kMaxPanels, room / spans) / 2;
  if (most_items < 1) return false;

  const MatVecCall call = staged(given, plan);
  std::optional<ops::NormQkvRope> attention;
  if (given.attention != nullptr) {
    attention = *given.attention;
    for (Tensor* x : {&attention->frequencies, &attention->positions, &attention->page_table})
      *x = ops::contiguous(plan, *x);
  }
  MatVec sizes{};
  sizes.eps = call.eps;
  sizes.columns = call.x.size(1);
  sizes.spans = spans;
  sizes.span_reciprocal = ceil_div(1 << 20, spans);
  sizes.count = call.weights.size();
  for (const Tensor& weight : call.weights) sizes.items += ceil_div(weight.size(0), 2 * kPanelRows);
  if (sizes.count == 2) sizes.items = ceil_div(call.weights[0].size(0), kPanelRows);

  const Gpu& gpu = Gpu::of(plan);
  const int64_t count =
      std::min<int64_t>(sizes.items, round_up(ceil_div(sizes.items, most_items), gpu.multiprocessors()));
  const Grid grid{count, kThreads, int(input_bytes + 2 * ceil_div(sizes.items, count) * spans * kUnitBytes),
                  int(call.x.size(0))};
  const auto kernel = blocks ? matvec<RoundedSpan> : matvec<WideSpan>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel));
  plan.launch([=](const Run& run) {
    MatVec m = sizes;
    m.x = shared::rows(run, call.x);
    m.norm_weight = shared::floats(run, call.norm_weight);
    for (int i = 0; i < m.count; ++i) {
      const Tensor& weight = call.weights[i];
      m.matrices[i] = {run.data(weight),    weight.byte_strides()[0],
                       int(weight.size(0)), kPanelRows * span_row_bytes(weight.dtype()),
                       weight.dtype(),      shared::floats(run, call.biases[i])};
    }
    m.residual = shared::rows(run, call.residual);
    m.y = shared::rows(run, call.y);
    if (attention) m.rotary = bind_rotary(run, *attention);
    launch(run, kernel, grid, m);
  });
  return true;
}

}  // namespace frit::cuda
