// The mat-vec behind every projection of a decode step.
//
// A block owns some items. An item is two panels of eight rows whose results belong together: gate and up, or the two
// halves of a rotary pair. Eight lanes own a unit, which is one span of one panel, with a row in each lane: so all
// lanes run the same unrolled dequantising, and read the same activations from shared memory. Units' sums meet in
// shared memory, in a fixed order.
//
// Every block rounds (and normalises) the whole input for itself, which is quicker than another launch. There is one
// block for each multiprocessor, taking half of its registers and shared memory, so the next launch moves in beside it
// and copies its first packed weights while it waits.
#include "cuda/linear/matvec.hpp"

#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/spans.cuh"
#include "cuda/runtime/prefetch.hpp"
#include "kernels/rope.hpp"

namespace frit::cuda {
namespace {

/// Each row of input reads the weights again. Beyond this many, dequantising them once for cuBLASLt is quicker.
constexpr int kMaxRows = 8;
constexpr int kMaxUnits = 1024;
/// With more threads, too few registers are left to hold a span.
constexpr int kThreads = 256;
constexpr int kMaxPanels = kThreads / kPanelRows;
constexpr int kHalfOfHopperBytes = 110 << 10;
constexpr int kTeams = kThreads / kPanelRows;
constexpr int kMaxSlots = 2;

struct Matrix {
  const std::byte* data;
  int64_t row_bytes;
  int rows;
  int unit_bytes;
  DType dtype;
  Floats bias;
};

struct MatVec {
  Rows x;
  Floats norm_weight;
  float eps;
  int columns;
  int spans;
  uint32_t span_reciprocal;  ///< 2^20 / spans, rounded up
  int items;
  Epilogue epilogue;
  kernels::GatedActivation activation;
  /// How many units each team has on their way into shared memory, and the room for each.
  int slots;
  int slot_bytes;
  /// The first threads, if they prepare their rows' epilogues while the others bring in the input.
  int preparers;
  Matrix matrices[3];
  Rows residual;
  Rows y;
  Rotary rotary;
};

struct alignas(16) Panel {
  const std::byte* data;  ///< null past the end of the matrix
  int first_row;
  uint16_t unit_bytes;
  uint8_t matrix;
  DType dtype;
};

/// What becomes of one row's sum.
struct alignas(16) RowEpilogue {
  Floats place;  ///< null if it is not stored
  float addend;
  bool is_cached;
  /// Whether it is rotated, and the factors of the row and of its partner.
  bool rotates;
  float own_factor;
  float partner_factor;
};

/// Shared memory whose size does not depend on the call.
struct BlockState {
  Panel panels[kMaxPanels];
  float squares[kThreads / kWarp];
};

__device__ Panel find_panel(const MatVec& m, int item, int side) {
  int matrix = m.epilogue == Epilogue::gate ? side : 0;
  int panel = m.epilogue == Epilogue::gate ? item : 2 * item + side;
  if (m.epilogue == Epilogue::rope_and_cache) {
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

/// A team's slots in shared memory, which its units go through in turn.
class Feed {
 public:
  __device__ Feed(const MatVec& m, const BlockState& state, std::byte* room, int units)
      : m_(m), state_(state), room_(room + threadIdx.x / kPanelRows * m.slots * m.slot_bytes), units_(units) {
#pragma unroll 1
    for (int i = 0; i < m.slots; ++i) start<0>(threadIdx.x / kPanelRows + i * kTeams);
  }

  /// The slot is refilled as soon as the unit is in registers.
  __device__ __forceinline__ float multiply(int unit, const Panel& panel, int span, const RoundedSpan& x) {
    const int row = threadIdx.x % kPanelRows;
    if (m_.slots == 2) asm volatile("cp.async.wait_group 1;" ::: "memory");
    if (m_.slots == 1) asm volatile("cp.async.wait_group 0;" ::: "memory");
    if (panel.data == nullptr && m_.slots == 0) return 0;
    return with_format(panel.dtype, [&]<class Format>(Format) {
      HeldSpan<Format> held;
      if (m_.slots == 0) {
        held.template load<false>(panel.data + span * Span<Format>::kBytes, row);
      } else {
        held.template load<true>(slot_of(unit), row);
        start<Span<Format>::kBytes>(unit + m_.slots * kTeams);
      }
      return multiply_span(held, x);
    });
  }

 private:
  __device__ std::byte* slot_of(unsigned unit) const {
    return room_ + (unit / kTeams & (m_.slots - 1)) * m_.slot_bytes;
  }

  /// It is quickest for a unit of the likely size.
  template <int kLikelyBytes>
  __device__ __forceinline__ void start(int unit) {
    const int index = panel_of(m_, unit);
    const Panel panel = unit < units_ ? state_.panels[index] : Panel{};
    const uint32_t slot = shared_address(slot_of(unit));
    const std::byte* span = panel.data + unsigned(unit - index * m_.spans) * panel.unit_bytes;
    if (kLikelyBytes > 0 && panel.data != nullptr && panel.unit_bytes == kLikelyBytes) [[likely]] {
      stage_span(slot, span, kLikelyBytes / kPanelRows, threadIdx.x % kPanelRows);
    } else if (panel.data != nullptr) {
      stage_any_span(slot, span, panel.unit_bytes / kPanelRows);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  __device__ __noinline__ static void stage_any_span(uint32_t slot, const std::byte* span, unsigned row_bytes) {
    stage_span(slot, span, row_bytes, threadIdx.x % kPanelRows);
  }

  const MatVec& m_;
  const BlockState& state_;
  std::byte* room_;
  int units_;
};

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
    for (int at = lane * kVec8; at < kSpanValues && span * kSpanValues + at < m.columns; at += kPanelRows * kVec8) {
      RawVec8 raw[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const Floats row{const_cast<std::byte*>(panel.data) + (first + i) * matrix.row_bytes, panel.dtype};
        if (panel.first_row + first + i < matrix.rows) raw[i] = RawVec8(row + (span * kSpanValues + at));
      }
      const Vec8 inputs = load_vec8({(std::byte*)(x.values + at), DType::f32});
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const Vec8 weights = raw[i].as(panel.dtype);
        for (int k = 0; k < kVec8; ++k) sums[i] += weights[k] * inputs[k];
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

/// Calls `load` with a dtype of the same width that is known when compiling.
__device__ __forceinline__ void with_width(Floats x, const auto& load) {
  if (x.dtype == DType::f32) {
    load(Floats{x.data, DType::f32});
  } else {
    load(Floats{x.data, DType::f16});
  }
}

/// Brings the token's input, times the norm's weight, into shared memory. The norm's scale is applied at the end.
template <bool kIsNormed, class InputSpan>
__device__ void load_input(const MatVec& m, InputSpan* input, BlockState& state) {
  constexpr int kAtOnce = kIsNormed ? 4 : 8;
  const Floats x = m.x[blockIdx.y];
  const unsigned step = (kThreads - m.preparers) * kVec8;
  const unsigned end = m.spans * kSpanValues;
  float squares = 0;
  for (unsigned first = (threadIdx.x - m.preparers) * kVec8; first < end; first += kAtOnce * step) {
    RawVec8 raw[kAtOnce];
    RawVec8 raw_weights[kAtOnce];
    with_width(x, [&](Floats values) {
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k * step < m.columns) raw[k] = RawVec8(values + (first + k * step));
      }
    });
    with_width(m.norm_weight, [&](Floats weights) {
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (kIsNormed && first + k * step < m.columns) raw_weights[k] = RawVec8(weights + (first + k * step));
      }
    });
#pragma unroll
    for (int k = 0; k < kAtOnce; k += kStagedTogether) {
      const unsigned columns[] = {first + k * step, first + (k + 1) * step};
      if (columns[0] >= end) break;
      Vec8 values[] = {raw[k].as(x.dtype), raw[k + 1].as(x.dtype)};
#pragma unroll
      for (int j = 0; j < (kIsNormed ? kStagedTogether : 0); ++j) {
        const Vec8 weights = raw_weights[k + j].as(m.norm_weight.dtype);
        for (int i = 0; i < kVec8; ++i) squares += values[j][i] * values[j][i], values[j][i] *= weights[i];
      }
      stage_input(values, columns, end, input);
    }
  }
  if (!kIsNormed) return;
  squares = reduce_lanes(squares, Add());
  if (threadIdx.x % kWarp == 0) state.squares[threadIdx.x / kWarp] = squares;
}

/// Gives a row of q or k its rotation, and one of k or v its place in the cache.
__device__ void prepare_for_attention(const Rotary& rotary, int matrix, unsigned row, RowEpilogue& own) {
  const int at = row % rotary.dim;
  const bool is_second = rotary.interleaved ? at % 2 == 1 : at >= rotary.pairs;
  const int pair = rotary.interleaved ? at / 2 : at - is_second * rotary.pairs;
  const bool rotates = matrix < 2 && pair < rotary.pairs;
  const float frequency = rotates ? rotary.frequencies[pair] : 0;
  const int64_t position = rotary.positions[blockIdx.y];
  if (matrix > 0) {
    const kernels::Slot slot = rotary.paging.slot_to_write(blockIdx.y / rotary.tokens_per_sequence, position);
    own.place = slot.page >= 0 ? rotary.caches[matrix - 1].at(slot, row / rotary.dim) + at : Floats{};
  }
  const auto rotation = kernels::Rotation::by(position * frequency);
  own.rotates = rotates;
  own.own_factor = rotary.magnitude * rotation.cos;
  own.partner_factor = rotary.magnitude * (is_second ? rotation.sin : -rotation.sin);
  own.is_cached = matrix > 0;
}

/// A thread owns one of the block's rows.
__device__ RowEpilogue prepare_epilogue(const MatVec& m, const BlockState& state) {
  const Panel& panel = state.panels[threadIdx.x / kPanelRows];
  const Matrix& matrix = m.matrices[panel.matrix];
  const int row = panel.first_row + threadIdx.x % kPanelRows;
  RowEpilogue own{};
  if (row >= matrix.rows) return own;
  if (panel.matrix == 0) own.place = m.y[blockIdx.y] + row;
  own.addend = (matrix.bias ? matrix.bias[row] : 0) + (m.residual ? m.residual[blockIdx.y][row] : 0);
  if (m.epilogue == Epilogue::rope_and_cache) prepare_for_attention(m.rotary, panel.matrix, row, own);
  return own;
}

__device__ void finish(const MatVec& m, const BlockState& state, const RowEpilogue* epilogues, const float* sums,
                       bool has_row) {
  const RowEpilogue own = has_row ? epilogues[threadIdx.x] : RowEpilogue{};
  const float* mine = sums + threadIdx.x / kPanelRows * m.spans * kPanelRows + threadIdx.x % kPanelRows;
  float squares = 0;
  for (const float each : state.squares) squares += each;
  const float scale = m.norm_weight ? rsqrtf(__fdividef(squares, m.columns) + m.eps) : 1;
  float value = 0;
#pragma unroll 8
  for (int span = 0; span < (has_row ? m.spans : 0); ++span) value += mine[span * kPanelRows];
  value = value * scale + own.addend;
  const float partner = shuffle_xor(value, m.rotary.interleaved ? 1 : kPanelRows);
  if (m.epilogue == Epilogue::gate) value = activate(m.activation, value, partner);
  if (own.rotates) value = value * own.own_factor + partner * own.partner_factor;
  if (own.is_cached) value = kernels::cached_value(own.place.dtype, value);
  if (own.place) own.place.set(0, value);
}

template <class InputSpan>
__global__ __launch_bounds__(kThreads, 2) void matvec(const __grid_constant__ MatVec m) {
  constexpr bool kHasBlocks = std::is_same_v<InputSpan, RoundedSpan>;
  extern __shared__ int4 storage[];
  __shared__ BlockState state;
  auto* input = reinterpret_cast<InputSpan*>(storage);
  auto* sums = reinterpret_cast<float*>(input + m.spans);
  const int first_item = int64_t{m.items} * blockIdx.x / gridDim.x;
  const int panels = 2 * (int64_t{m.items} * (blockIdx.x + 1) / gridDim.x - first_item);
  const int units = panels * m.spans;
  auto* epilogues = reinterpret_cast<RowEpilogue*>(sums + units * kPanelRows);

  trigger_next_launch();
  if (m.norm_weight && blockIdx.x == 0 && threadIdx.x == 0) {
    prefetch(m.norm_weight.data, m.columns * kernels::float_bytes(m.norm_weight.dtype));
  }
  if (threadIdx.x < kThreads / kWarp) state.squares[threadIdx.x] = 0;
  if (threadIdx.x < panels) state.panels[threadIdx.x] = find_panel(m, first_item + threadIdx.x / 2, threadIdx.x % 2);
  __syncthreads();

  Feed feed(m, state, reinterpret_cast<std::byte*>(epilogues + panels * kPanelRows), units);
  warm_up(m);
  grid_dependency_sync();

  if (threadIdx.x >= m.preparers) {
    if (m.norm_weight) {
      load_input<true>(m, input, state);
    } else {
      load_input<false>(m, input, state);
    }
  } else if (threadIdx.x < panels * kPanelRows) {
    epilogues[threadIdx.x] = prepare_epilogue(m, state);
  }
  __syncthreads();

  for (int unit = threadIdx.x / kPanelRows; unit < units; unit += kTeams) {
    const int index = panel_of(m, unit);
    const int span = unit - index * m.spans;
    const Panel panel = state.panels[index];
    float& sum = sums[unit * kPanelRows + threadIdx.x % kPanelRows];
    if constexpr (kHasBlocks) {
      sum = feed.multiply(unit, panel, span, input[span]);
    } else {
      sum = panel.data != nullptr ? multiply_unit(m, panel, span, input[span]) : 0;
    }
    // With many rows, each is prepared after its thread's first unit, while the next ones are on the way.
    if (m.preparers == 0 && unit < panels) epilogues[threadIdx.x] = prepare_epilogue(m, state);
  }
  __syncthreads();
  finish(m, state, epilogues, sums, threadIdx.x < panels * kPanelRows);
}

bool covers(const Projection& call) {
  const int64_t columns = call.x.size(-1);
  if (columns == 0 || columns % kVec8 != 0 || call.tokens() > kMaxRows) return false;
  for (const auto& [weight, bias, y] : call.matrices) {
    const bool blocks = is_block(weight.dtype());
    if (blocks != is_block(call.matrices[0].weight.dtype()) || weight.size(0) > INT32_MAX / 4) return false;
    if (!blocks && !fits_vec8(weight)) return false;
  }
  if (!call.attention) return true;
  const ops::NormQkvRope& op = *call.attention;
  if (op.q_norm_weight || op.k_norm_weight) return false;  // A head is spread over several blocks.
  const int64_t dim = op.key_cache.size(3);
  return dim % 16 == 0 && (op.style == "interleaved" || 2 * op.frequencies.size(0) == dim) && Rotary::covers(op);
}

}  // namespace

bool plan_matvec(const Projection& given, PlanBuilder& plan) {
  if (!covers(given)) return false;
  const bool blocks = is_block(given.matrices[0].weight.dtype());
  const int64_t spans = ceil_div(given.x.size(-1), kSpanValues);
  const int64_t input_bytes = spans * (blocks ? sizeof(RoundedSpan) : sizeof(WideSpan));
  const int64_t item_bytes = 2 * kPanelRows * (spans * sizeof(float) + sizeof(RowEpilogue));
  const int64_t most_items =
      std::min({int64_t{kMaxPanels / 2}, kMaxUnits / 2 / spans, (kMaxSharedBytes - input_bytes) / item_bytes});
  if (most_items < 1) return false;

  Projection call = with_staged_inputs(given, plan);
  std::vector<Tensor> weights;
  for (const Projection::Matrix& matrix : call.matrices) weights.push_back(matrix.weight);
  call.residual = ops::input_rows(plan, call.residual);
  call.matrices[0].y = ops::output_as(plan, call.matrices[0].y, {call.x.size(0), weights[0].size(0)});
  if (call.attention) call.attention = Rotary::staged(*call.attention, plan);
  MatVec sizes{};
  sizes.eps = call.eps;
  sizes.columns = call.x.size(1);
  sizes.spans = spans;
  sizes.span_reciprocal = ceil_div(1 << 20, spans);
  sizes.epilogue = call.epilogue;
  sizes.activation = call.activation;
  for (const Tensor& weight : weights) sizes.items += ceil_div(weight.size(0), 2 * kPanelRows);
  if (call.epilogue == Epilogue::gate) sizes.items = ceil_div(weights[0].size(0), kPanelRows);

  const Gpu& gpu = Gpu::of(plan);
  // Some may have no items, but all multiprocessors get as many.
  const int64_t count = round_up(ceil_div(sizes.items, most_items), gpu.multiprocessors());
  const int own_bytes = input_bytes + ceil_div(sizes.items, count) * item_bytes;
  const int shared_bytes = gpu.is_hopper() ? kHalfOfHopperBytes : kMaxSharedBytes;
  for (const Tensor& weight : weights)
    sizes.slot_bytes = std::max(sizes.slot_bytes, kPanelRows * span_row_bytes(weight.dtype()) + kStagingSlack);
  sizes.slots = blocks ? std::min(kMaxSlots, (shared_bytes - own_bytes) / (kTeams * sizes.slot_bytes)) : 0;
  const int most_rows = 2 * kPanelRows * ceil_div(sizes.items, count);
  sizes.preparers = most_rows <= 2 * kWarp ? round_up(most_rows, kWarp) : 0;
  const Grid grid{.blocks = count,
                  .threads = kThreads,
                  .shared_bytes = own_bytes + sizes.slots * kTeams * sizes.slot_bytes,
                  .layers = int(call.x.size(0)),
                  .is_even = true};
  const auto kernel = blocks ? matvec<RoundedSpan> : matvec<WideSpan>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), shared_bytes);
  const auto step = [=](const Run& run) {
    MatVec m = sizes;
    m.x = kernels::rows(run, call.x);
    m.norm_weight = kernels::floats(run, call.norm_weight);
    for (size_t i = 0; i < weights.size(); ++i) {
      const Tensor& weight = weights[i];
      m.matrices[i] = {run.data(weight),    weight.byte_strides()[0],
                       int(weight.size(0)), kPanelRows * span_row_bytes(weight.dtype()),
                       weight.dtype(),      kernels::floats(run, call.matrices[i].bias)};
    }
    m.residual = kernels::rows(run, call.residual);
    m.y = kernels::rows(run, call.matrices[0].y);
    if (call.attention) m.rotary = Rotary::bind(run, *call.attention);
    launch(run, kernel, grid, m);
  };
  const int64_t early_bytes = int64_t{gpu.multiprocessors()} * sizes.slots * kTeams * sizes.slot_bytes;
  plan.launch(blocks ? with_prefetch(step, weights, early_bytes) : step);
  return true;
}

}  // namespace frit::cuda
