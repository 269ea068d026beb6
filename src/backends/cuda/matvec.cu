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
#include "cuda/blocks.cuh"
#include "cuda/octet.cuh"
#include "shared/paging.hpp"
#include "shared/rotation.hpp"

namespace frit::cuda {
namespace {

/// Each row of input reads the weights again. Beyond this many, decoding them once for cuBLASLt is quicker.
constexpr int kMaxRows = 8;
constexpr int kMaxUnits = 1024;
constexpr int kMaxPanels = 64;
constexpr int kMaxHeadDim = 256;
constexpr int kGroupValues = 32;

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
  int early_units;
  int ahead;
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

/// 256 activations in 8 bits. The padding puts the spans that one warp reads in different banks.
struct RoundedSpan {
  int4 quants[kSpanValues / 16];
  float4 groups[kSpanValues / kGroupValues];  ///< scale, sum, and the sums of each half
  int4 padding;
};

struct WideSpan {
  float values[kSpanValues];
};

/// Shared memory whose size does not depend on the call.
struct BlockState {
  Panel panels[kMaxPanels];
  float addends[kMaxPanels * kPanelRows];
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

__device__ void prefetch_unit(const MatVec& m, const BlockState& state, int unit) {
#if __CUDA_ARCH__ >= 900
  const int index = panel_of(m, unit);
  const Panel panel = state.panels[index];
  if (panel.data == nullptr) return;
  const std::byte* at = panel.data + (unit - index * m.spans) * panel.unit_bytes;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(uint32_t{panel.unit_bytes}));
#endif
}

/// Weights are read once, so they are kept out of the first-level cache.
__device__ uint4 load_streaming(const std::byte* at) {
  uint4 v;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(at));
  return v;
}

/// `sum` plus the products of four unsigned bytes and four signed ones.
__device__ int dot4(uint32_t quants, int inputs, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(quants), "r"(inputs));
  return sum;
}

/// One row's span, in registers. Every index into it is known when compiling.
template <class Format>
struct HeldSpan {
  using Layout = Span<Format>;

  uint32_t words[Layout::kWords + 4];  // the loose f16s follow the words

  __device__ HeldSpan(const std::byte* span, int row) {
    const auto fetch = [&](int word, int offset) {
      const uint4 v = load_streaming(span + offset);
      words[word] = v.x, words[word + 1] = v.y, words[word + 2] = v.z, words[word + 3] = v.w;
    };
    if constexpr (Format::kHalfAt >= 0) {
      if (Layout::kBlocks == 1) words[Layout::kWords] = shared::load<uint16_t>(span + Layout::half_offset(row, 0));
      if (Layout::kBlocks > 1) fetch(Layout::kWords, Layout::half_offset(row, 0));
    }
#pragma unroll
    for (int word = 0; word < Layout::kWords; word += 4) fetch(word, Layout::word_offset(row, word));
  }

  struct Block : ScalarReader {
    const HeldSpan& span;
    int index;

    __device__ uint32_t word(int i) const { return span.words[index * Format::kWords + i]; }
    __device__ float half() const { return f16(span.words[Layout::kWords + index / 2] >> index % 2 * 16); }
  };
};

template <class Format>
__device__ __forceinline__ float multiply_span(const std::byte* weights, int row, const RoundedSpan& x) {
  constexpr int kParts = kGroupValues / Format::kGroup;
  const HeldSpan<Format> span(weights, row);
  float sum = 0;
#pragma unroll
  for (int group = 0; group < kSpanValues / kGroupValues; ++group) {
    const typename HeldSpan<Format>::Block block{{}, span, group * kGroupValues / Format::kValues};
    const int first = group * kGroupValues % Format::kValues;
    const float4 input = x.groups[group];
    int dots[kParts] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int4 four = x.quants[2 * group + half];
      const int inputs[4] = {four.x, four.y, four.z, four.w};
      int& dot = dots[half % kParts];
#pragma unroll
      for (int i = 0; i < 4; ++i) dot = dot4(Format::quants(block, first / 4 + 4 * half + i), inputs[i], dot);
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int index = first / Format::kGroup + part;
      const float scale = Format::scale(block, index);
      sum += scale * input.x * float(dots[part]);
      sum -= offset_of<Format>(block, index, scale) * (kParts == 1 ? input.y : part == 0 ? input.z : input.w);
    }
  }
  return sum;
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

/// A whole warp calls this, with consecutive octets.
__device__ void stage_input(const Octet& x, int at, RoundedSpan& span) {
  constexpr float kLeastTop = 0x1p-120F;
  // As integers, magnitudes sort with NaN on top, so a NaN reaches the scale and through it the result.
  int bits = __float_as_int(kLeastTop);
  for (int i = 0; i < kOctet; ++i) bits = ::max(bits, __float_as_int(fabsf(x[i])));
  const float top = __int_as_float(reduce_lanes(bits, [](int a, int b) { return ::max(a, b); }, 4));
  const float scale = top * (1.0F / 127);
  const float factor = __fdividef(1, scale);
  uint32_t words[2] = {};
  for (int i = 0; i < kOctet; ++i) words[i / 4] |= (__float2int_rn(x[i] * factor) & 0xFFU) << i % 4 * 8;
  reinterpret_cast<uint2*>(span.quants)[at / kOctet] = {words[0], words[1]};
  const int half = reduce_lanes(dot4(0x01010101, words[0], dot4(0x01010101, words[1], 0)), Add(), 2);
  const int other = shuffle_xor(half, 2);
  if (at % kGroupValues == 0) span.groups[at / kGroupValues] = {scale, scale * (half + other), scale * half, scale * other};
}

__device__ void stage_input(const Octet& x, int at, WideSpan& span) {
  store_octet({reinterpret_cast<std::byte*>(span.values + at), DType::f32}, x);
}

/// Brings the token's input, times the norm's weight, into shared memory. The norm's scale is applied at the end.
template <class InputSpan>
__device__ void load_input(const MatVec& m, InputSpan* input, BlockState& state) {
  constexpr int kAtOnce = 2;
  const Floats x = m.x[blockIdx.y];
  const int step = blockDim.x * kOctet;
  float squares = 0;
  for (int first = threadIdx.x * kOctet; first < m.spans * kSpanValues; first += kAtOnce * step) {
    RawOctet raw[kAtOnce];
    RawOctet raw_weights[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k * step >= m.columns) continue;
      raw[k] = RawOctet(x + (first + k * step));
      if (m.norm_weight) raw_weights[k] = RawOctet(m.norm_weight + (first + k * step));
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const unsigned column = first + k * step;
      if (column >= unsigned(m.spans * kSpanValues)) break;
      Octet values = raw[k].as(x.dtype);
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
  const int pair = blockDim.x - 1 - threadIdx.x;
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
    if (panel.matrix < 2 && pair < rotary.pairs) value = second ? turn.second(partner, value) : turn.first(value, partner);
    if (panel.matrix > 0 && state.page >= 0) {
      rotary.caches[panel.matrix - 1].at({state.page, state.slot}, row / rotary.dim).set(at, value);
    }
  }
  if (panel.matrix == 0) m.y[blockIdx.y].set(row, value);
}

__device__ void finish(const MatVec& m, const BlockState& state, const float* sums, int panels) {
  float scale = 1;
  if (m.norm_weight) {
    const unsigned lane = threadIdx.x % kWarp;
    scale = rsqrtf(reduce_lanes(lane < blockDim.x / kWarp ? state.squares[lane] : 0, Add()) / m.columns + m.eps);
  }
  const int distance = m.count == 3 && m.rotary.interleaved ? 1 : kPanelRows;
  for (int i = threadIdx.x; i - int(threadIdx.x % kWarp) < panels * kPanelRows; i += blockDim.x) {
    const bool active = i < panels * kPanelRows;
    float value = 0;
    if (active) {
      const float* mine = sums + i / kPanelRows * m.spans * kPanelRows + i % kPanelRows;
#pragma unroll 8
      for (int span = 0; span < m.spans; ++span) value += mine[span * kPanelRows];
      value = value * scale + state.addends[i];
    }
    const float partner = shuffle_xor(value, distance);
    if (active) write_result(m, state, i, value, partner);
  }
}

template <class InputSpan, int kThreads>
__global__ __launch_bounds__(kThreads, 2) void matvec(const __grid_constant__ MatVec m) {
  extern __shared__ int4 storage[];
  __shared__ BlockState state;
  auto* input = reinterpret_cast<InputSpan*>(storage);
  auto* sums = reinterpret_cast<float*>(input + m.spans);
  const int first_item = int64_t{m.items} * blockIdx.x / gridDim.x;
  const int panels = 2 * (int64_t{m.items} * (blockIdx.x + 1) / gridDim.x - first_item);
  const int units = panels * m.spans;

  release_next();
  if (threadIdx.x < panels) state.panels[threadIdx.x] = find_panel(m, first_item + threadIdx.x / 2, threadIdx.x % 2);
  __syncthreads();
  for (int unit = threadIdx.x; unit < ::min(units, m.early_units); unit += kThreads) prefetch_unit(m, state, unit);
  await_previous();

  const float addend = threadIdx.x < panels * kPanelRows ? load_addend(m, state, threadIdx.x) : 0;
  load_input(m, input, state);
  state.addends[threadIdx.x] = addend;
  __syncthreads();
  if (m.count == 3) prepare_rotation(m.rotary, state);

  for (int unit = threadIdx.x / kPanelRows; unit < units; unit += kThreads / kPanelRows) {
    if (m.ahead > 0 && threadIdx.x % kPanelRows == 0 && unit + m.ahead < units && unit + m.ahead >= m.early_units) prefetch_unit(m, state, unit + m.ahead);
    const int index = panel_of(m, unit);
    const int span = unit - index * m.spans;
    const Panel panel = state.panels[index];
    sums[unit * kPanelRows + threadIdx.x % kPanelRows] = panel.data != nullptr ? multiply_unit(m, panel, span, input[span]) : 0;
  }
  __syncthreads();
  finish(m, state, sums, panels);
}

int tunable(const char* name, int usual) {
  const char* value = getenv(name);
  return value ? atoi(value) : usual;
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
  const int kThreads = tunable("T_THREADS", 512);
  const int64_t most_items = std::min<int64_t>(std::min(kMaxPanels, kThreads / 8), room / spans) / 2;
  if (most_items < 1) return false;

  const MatVecCall call = staged(given, plan);
  std::optional<ops::NormQkvRope> attention;
  if (given.attention != nullptr) {
    attention = *given.attention;
    for (Tensor* x : {&attention->frequencies, &attention->positions, &attention->page_table}) *x = ops::contiguous(plan, *x);
  }
  MatVec sizes{};
  sizes.eps = call.eps;
  sizes.columns = call.x.size(1);
  sizes.spans = spans;
  sizes.span_reciprocal = ceil_div(1 << 20, spans);
  sizes.count = call.weights.size();
  for (const Tensor& weight : call.weights) sizes.items += ceil_div(weight.size(0), 2 * kPanelRows);
  if (sizes.count == 2) sizes.items = ceil_div(call.weights[0].size(0), kPanelRows);
  sizes.early_units = blocks ? tunable("T_EARLY", 96) : 0;
  sizes.ahead = blocks ? tunable("T_AHEAD", 0) : 0;

  const Gpu& gpu = Gpu::of(plan);
  const int64_t count = std::min<int64_t>(sizes.items, round_up(ceil_div(sizes.items, most_items), gpu.multiprocessors()));
  const Grid grid{count, kThreads, int(input_bytes + 2 * ceil_div(sizes.items, count) * spans * kUnitBytes), int(call.x.size(0))};
  const auto kernel = !blocks ? matvec<WideSpan, 512> : kThreads == 512 ? matvec<RoundedSpan, 512> : kThreads == 384 ? matvec<RoundedSpan, 384> : matvec<RoundedSpan, 256>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel));
  plan.launch([=](const Run& run) {
    MatVec m = sizes;
    m.x = shared::rows(run, call.x);
    m.norm_weight = shared::floats(run, call.norm_weight);
    for (int i = 0; i < m.count; ++i) {
      const Tensor& weight = call.weights[i];
      m.matrices[i] = {run.data(weight), weight.byte_strides()[0], int(weight.size(0)),
                       kPanelRows * span_row_bytes(weight.dtype()), weight.dtype(), shared::floats(run, call.biases[i])};
    }
    m.residual = shared::rows(run, call.residual);
    m.y = shared::rows(run, call.y);
    if (attention) m.rotary = bind_rotary(run, *attention);
    launch(run, kernel, grid, m);
  });
  return true;
}

}  // namespace frit::cuda
