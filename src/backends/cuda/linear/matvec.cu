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

#include "cuda/linear/matvec_epilogue.cuh"
#include "cuda/linear/spans.cuh"
#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {
namespace {

/// Each row of input reads the weights again.
constexpr int kMaxRows = 8;
constexpr int kMaxUnits = 1024;
constexpr int kThreads = kMatVecThreads;
constexpr int kTeams = kThreads / kPanelRows;
constexpr int kMaxSlots = 2;

__device__ int panel_of(const MatVec& m, int unit) { return unit * m.span_reciprocal >> 20; }

/// A team's slots in shared memory, which its units go through in turn.
class Feed {
 public:
  __device__ Feed(const MatVec& m, const MatVecState& state, std::byte* room, int units)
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
        const int64_t jump = m_.choices.join == Choices::Join::columns ? state_.span_jumps[span] : 0;
        held.template load<false>(panel.data + span * Span<Format>::kBytes + jump, row);
      } else {
        held.template load<true>(slot_of(unit), row);
        start<Span<Format>::kBytes>(unit + m_.slots * kTeams);
      }
      const float sum = multiply_span(held, x);
      return panel.data != nullptr ? sum : 0;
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
    const unsigned number = unit - index * m_.spans;
    const std::byte* span = panel.data + number * panel.unit_bytes;
    if (m_.choices.join == Choices::Join::columns && panel.data != nullptr) span += state_.span_jumps[number];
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
  const MatVecState& state_;
  std::byte* room_;
  int units_;
};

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

__device__ float multiply_unit(const MatVec& m, const Panel& panel, int span, const WideSpan& x) {
  if (panel.dtype == DType::bf16) return multiply_dense<DType::bf16>(m, panel, span, x);
  return panel.dtype == DType::f16 ? multiply_dense<DType::f16>(m, panel, span, x)
                                   : multiply_dense<DType::f32>(m, panel, span, x);
}

/// Dense weights may still be being written, so before the wait a team only asks the cache for its first unit.
__device__ void prefetch_dense(const MatVec& m, const MatVecState& state, int units) {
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
__device__ void load_input(const MatVec& m, InputSpan* input, MatVecState& state) {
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

template <class InputSpan>
__global__ __launch_bounds__(kThreads, 2) void matvec(const __grid_constant__ MatVec m) {
  constexpr bool kHasBlocks = std::is_same_v<InputSpan, RoundedSpan>;
  extern __shared__ int4 storage[];
  __shared__ MatVecState state;
  auto* input = reinterpret_cast<InputSpan*>(storage);
  auto* sums = reinterpret_cast<float*>(input + m.spans);
  const int first_run = int64_t{m.runs} * blockIdx.x / gridDim.x;
  const int panels = 2 * m.run_items * (int64_t{m.runs} * (blockIdx.x + 1) / gridDim.x - first_run);
  const int units = panels * m.spans;
  auto* epilogues = reinterpret_cast<RowEpilogue*>(sums + units * kPanelRows);

  // The ids of experts come from the launch before. The next one starts only once they are there, and so may read them.
  if (m.choices.join == Choices::Join::rows) {
    warm_up(m);
    grid_dependency_sync();
  }
  trigger_next_launch();
  if (m.norm_weight && blockIdx.x == 0 && threadIdx.x == 0) {
    prefetch(m.norm_weight.data, m.columns * kernels::float_bytes(m.norm_weight.dtype));
  }
  if (threadIdx.x < kThreads / kWarp) state.squares[threadIdx.x] = 0;
  if (threadIdx.x < panels)
    state.panels[threadIdx.x] = find_panel(m, first_run * m.run_items + threadIdx.x / 2, threadIdx.x % 2);
  if (m.choices.join == Choices::Join::columns && threadIdx.x < m.spans)
    state.span_jumps[threadIdx.x] = find_span_jump(m, threadIdx.x);
  __syncthreads();

  Feed feed(m, state, reinterpret_cast<std::byte*>(epilogues + panels * kPanelRows), units);
  if (!kHasBlocks) prefetch_dense(m, state, units);
  // Few blocks have heads, and each has more than its slots hold.
  if (kHasBlocks && m.has_whole_heads && threadIdx.x < panels)
    prefetch(state.panels[threadIdx.x].data, m.spans * state.panels[threadIdx.x].unit_bytes);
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
  finish_rows(m, state, epilogues, sums, threadIdx.x < panels * kPanelRows);
}

/// A norm of each head, or a partner that is not a fixed number of panels away, needs the whole head in one block.
bool needs_whole_heads(const Projection& call) {
  const auto& op = call.attention;
  return op && (op->q_norm_weight || op->k_norm_weight ||
                (op->style != "interleaved" && op->frequencies.size(0) > 0 &&
                 2 * op->frequencies.size(0) != op->key_cache.size(3)));
}

int run_items_of(const Projection& call) {
  return needs_whole_heads(call) ? call.attention->key_cache.size(3) / (2 * kPanelRows) : 1;
}

/// A block's shared memory, apart from its slots.
struct Room {
  Room(int64_t columns, bool has_blocks)
      : spans(ceil_div(columns, kSpanValues)),
        input_bytes(spans * (has_blocks ? sizeof(RoundedSpan) : sizeof(WideSpan))),
        item_bytes(2 * kPanelRows * (spans * sizeof(float) + sizeof(RowEpilogue))),
        most_items(
            std::min({int64_t{kMaxPanels / 2}, kMaxUnits / 2 / spans, (kMaxSharedBytes - input_bytes) / item_bytes})) {}

  int64_t spans;
  int64_t input_bytes;
  int64_t item_bytes;
  int64_t most_items;
};

bool covers(const Projection& call) {
  const int64_t columns = call.x.size(-1);
  const bool blocks = is_block(call.matrices[0].weight.dtype());
  if (columns == 0 || columns % kVec8 != 0 || call.tokens() > kMaxRows) return false;
  for (const auto& [weight, bias, y] : call.matrices) {
    if (blocks != is_block(weight.dtype()) || weight.size(0) > INT32_MAX / 4 || (!blocks && !fits_vec8(weight)))
      return false;
  }
  if (call.attention && (call.attention->key_cache.size(3) % 16 != 0 || !Rotary::covers(*call.attention))) return false;
  return Room(columns, blocks).most_items >= run_items_of(call);
}

/// `call` is staged. With `choices`, its weights are those of all experts, and `ids` and `gates` complete them.
void plan_launch(const Projection& call, PlanBuilder& plan, Choices choices = {}, const Tensor& ids = {},
                 const Tensor& gates = {}) {
  const Gpu& gpu = Gpu::of(plan);
  const bool blocks = is_block(call.matrices[0].weight.dtype());
  const bool is_joined = choices.join != Choices::Join::none;
  const Room room(call.x.size(1), blocks);
  const int64_t outputs = call.matrices[0].y.size(1);
  MatVec sizes{};
  std::vector<Tensor> weights;
  int items = ceil_div(outputs, call.epilogue == Epilogue::gate ? kPanelRows : 2 * kPanelRows);
  for (const auto& [weight, bias, y] : call.matrices) {
    if (call.attention && !weights.empty()) items += weight.size(0) / (2 * kPanelRows);
    weights.push_back(weight);
    sizes.slot_bytes = std::max(sizes.slot_bytes, kPanelRows * span_row_bytes(weight.dtype()) + kStagingSlack);
  }
  sizes.span_reciprocal = ceil_div(1 << 20, room.spans);
  sizes.epilogue = call.epilogue;
  sizes.has_whole_heads = needs_whole_heads(call);
  sizes.run_items = run_items_of(call);
  sizes.runs = items / sizes.run_items;
  sizes.choices = choices;

  // Some may have no items, but all multiprocessors get as many blocks.
  const int64_t count = round_up(ceil_div(sizes.runs, room.most_items / sizes.run_items), gpu.multiprocessors());
  const int most_items = ceil_div(sizes.runs, count) * sizes.run_items;
  const int own_bytes = room.input_bytes + most_items * room.item_bytes;
  sizes.slots = blocks ? std::min(kMaxSlots, (gpu.even_shared_bytes() - own_bytes) / (kTeams * sizes.slot_bytes)) : 0;
  const int most_rows = 2 * kPanelRows * most_items;
  sizes.preparers = most_rows <= 2 * kWarp ? round_up(most_rows, kWarp) : 0;
  const Grid grid{.blocks = count,
                  .threads = kThreads,
                  .shared_bytes = own_bytes + sizes.slots * kTeams * sizes.slot_bytes,
                  .layers = int(call.x.size(0)),
                  .is_even = true};
  const auto kernel = blocks ? matvec<RoundedSpan> : matvec<WideSpan>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), gpu.even_shared_bytes());
  const auto step = [=](const Run& run) {
    MatVec m = sizes;
    static_cast<Products&>(m) = Products::bind(run, call);
    if (const auto& op = call.attention) {
      m.rotary = Rotary::bind(run, *op);
      m.head_norms[0] = kernels::floats(run, op->q_norm_weight);
      m.head_norms[1] = kernels::floats(run, op->k_norm_weight);
    }
    if (is_joined) {
      m.matrices[0].rows = m.matrices[1].rows = outputs;
      m.choices.ids = kernels::indices(run, ids);
      m.choices.gates = run.data<float>(gates);
      m.choices.faults = kernels::faults(run);
    }
    launch(run, kernel, grid, m);
  };
  const int64_t early_bytes = int64_t{gpu.multiprocessors()} * sizes.slots * kTeams * sizes.slot_bytes;
  plan.launch(blocks && !is_joined ? with_prefetch(step, weights, early_bytes) : step);
}

}  // namespace

bool plan_matvec(const Projection& given, PlanBuilder& plan) {
  if (!covers(given)) return false;
  Projection call = with_staged_inputs(given, plan);
  Projection::Matrix& first = call.matrices[0];
  first.y = ops::output_as(plan, first.y, {call.x.size(0), first.weight.size(0)});
  if (call.attention) call.attention = Rotary::staged(*call.attention, plan);
  plan_launch(call, plan);
  return true;
}

bool plan_expert_matvecs(const ops::MoeExperts& op, PlanBuilder& plan) {
  // With more choices than this share of the experts, too many are read twice.
  constexpr int kShare = 8;
  const int64_t tokens = op.x.size(0);
  const int k = op.expert_ids.size(1);
  const int experts = ops::expert_count(op);
  const int64_t hidden = op.down_weight.size(-1);
  const int64_t spans = ceil_div(hidden, kSpanValues);
  const auto is_packed = [](const Tensor& weight) { return is_block(weight.dtype()) && weight.is_packed(); };
  if (!is_packed(op.gate_weight) || !is_packed(op.up_weight) || !is_packed(op.down_weight)) return false;
  if ((tokens > 1 && tokens * k * kShare > experts) || spans == 0 || k * spans > kMaxJoinedSpans) return false;
  const Tensor joined = plan.temporary({tokens, k * spans * kSpanValues}, DType::f32);
  Projection gate_up{.x = op.x,
                     .norm_weight = op.norm_weight,
                     .eps = op.eps,
                     .matrices = {{op.gate_weight, {}, joined}, {op.up_weight}},
                     .epilogue = Epilogue::gate,
                     .activation = kernels::GatedActivation::called(op.activation, op.limit)};
  Projection down{
      .x = joined, .matrices = {{op.down_weight}}, .epilogue = Epilogue::add_residual, .residual = op.residual};
  if (!covers(gate_up) || !covers(down)) return false;

  // Nothing may come between the two launches.
  for (Projection* call : {&gate_up, &down}) *call = with_staged_inputs(*call, plan);
  down.matrices[0].y = ops::output_rows(plan, op.y);
  const Tensor ids = ops::contiguous(plan, op.expert_ids);
  const Tensor gates = ops::contiguous(plan, op.gates);
  plan_launch(gate_up, plan, {Choices::Join::rows, k, experts, int(hidden), int(spans)}, ids, gates);
  plan_launch(down, plan, {Choices::Join::columns, k, experts, int(op.x.size(1)), int(spans)}, ids);
  return true;
}

}  // namespace frit::cuda
