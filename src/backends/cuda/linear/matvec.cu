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
#include "core/independent_rows.hpp"
#include "cuda/linear/matvec.hpp"

#include "cuda/linear/matvec_dense.cuh"
#include "cuda/linear/matvec_epilogue.cuh"
#include "cuda/linear/matvec_float8.cuh"
#include "cuda/linear/spans.cuh"

namespace frit::cuda {
namespace {

/// Each row of input reads the weights again. A model, which names a precision, pays that for longer to keep its bits.
constexpr int kMaxRows = 8;
constexpr int kMaxUnits = 1024;
constexpr int kThreads = kMatVecThreads;
constexpr int kTeams = kThreads / kPanelRows;
constexpr int kWarpTeams = kWarp / kPanelRows;
/// Early copies come at three quarters of the rate of an H100's memory.
constexpr int kCyclesPerKibibyte = 110;
/// A mixer's idle blocks leave at once, so the two launches after it start together. The second gives the first a lead.
constexpr int kLeadCycles = 2500;

/// A step runs from the instruction cache, and the code of all formats would not fit: that makes a small model a tenth
/// slower. So each of the usual formats has a kernel with only it and Q6_K, which files mix in. This stands for all.
constexpr DType kAnyFormat = DType::boolean;
#define FRIT_USUAL_FORMATS(X) X(q4_k) X(q5_k) X(q4_0) X(q8_0) X(iq4_xs) X(mxfp4)

template <DType kUsual>
__device__ __forceinline__ void with_kernels_format(DType dtype, const auto& visitor) {
  if constexpr (kUsual == kAnyFormat) {
    with_quant_format(dtype, visitor);
  } else if (dtype == kUsual) {
    visitor(typename FormatOf<kUsual>::Type());
  } else {
    visitor(Q6_K());
  }
}

/// A team's slots in shared memory, which its units go through in turn.
class Feed {
 public:
  __device__ Feed(const MatVec& m, const MatVecState& state, std::byte* room, int units, const Pacer& pacer)
      : m_(m), state_(state), room_(room + threadIdx.x / kPanelRows * m.slots * m.slot_bytes), units_(units) {
#pragma unroll 1
    for (int unit = threadIdx.x / kPanelRows; unit < m.slots * kTeams; unit += kTeams) {
      if (unit < units) pacer.idle_until(m.due(unit / kWarpTeams));
      start<0>(unit);
    }
  }

  /// Multiplies the team's units from `unit` on, while they are before `end` and in one format, and gives the next. A
  /// slot is refilled as soon as its unit is in registers.
  template <DType kUsual>
  __device__ __forceinline__ int multiply(int unit, int end, const RoundedSpan* input, float* sums) {
    const int row = threadIdx.x % kPanelRows;
    const DType dtype = state_.panels[panel_of(m_, unit)].dtype;
    with_kernels_format<kUsual>(dtype, [&]<class Format>(Format) {
#pragma unroll 1
      for (; unit < end; unit += kTeams) {
        const int index = panel_of(m_, unit);
        const int span = unit - index * m_.spans;
        const Panel panel = state_.panels[index];
        if (panel.dtype != dtype) break;
        float& sum = sums[unit * kPanelRows + row];
        if (panel.data == nullptr && m_.slots == 0) {
          sum = 0;
          continue;
        }
        HeldSpan<Format> held;
        if (m_.slots > 0) {
          await_copy_groups<kMatVecSlots - 1>(m_.slots - 1);
          held.template load<true>(slot_of(unit), row);
          start<Span<Format>::kBytes>(unit + m_.slots * kTeams);
        } else {
          const int64_t jump = m_.joins(Choices::Join::columns) ? state_.span_jumps[span] : 0;
          held.template load<false>(panel.data + span * Span<Format>::kBytes + jump, row);
        }
        const float product = multiply_span(held, input[span], codebooks());
        sum = panel.data != nullptr ? product : 0;
      }
    });
    return unit;
  }

 private:
  __device__ const uint32_t* codebooks() const { return block_memory<uint32_t>(m_.codebooks_at); }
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
    if (m_.joins(Choices::Join::columns) && panel.data != nullptr) span += state_.span_jumps[number];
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

template <class InputSpan, DType kUsual>
__global__ __launch_bounds__(kThreads, 2) void matvec(const __grid_constant__ MatVec m) {
  constexpr bool kIsFloat8 = kUsual == DType::fp8_128;
  constexpr bool kHasBlocks = std::is_same_v<InputSpan, RoundedSpan> || kIsFloat8;
  constexpr bool kIsNarrow = std::is_same_v<InputSpan, NarrowSpan> && !kIsFloat8;
  __shared__ MatVecState state;
  auto* input = block_memory<InputSpan>();
  auto* sums = reinterpret_cast<float*>(input + m.spans);
  const int first_run = m.runs_each * m.heads.block() + ::min(m.heads.block(), m.longer_blocks);
  const int panels = 2 * m.run_items * (m.runs_each + (m.heads.block() < m.longer_blocks));
  const int units = panels * m.spans;
  auto* epilogues = reinterpret_cast<RowEpilogue*>(sums + units * kPanelRows);

  if (m.heads.own() >= m.heads.count) return wait_for_previous_grid();
  // The ids of experts come from the launch before. The next one starts only once they are there, and so may read them.
  if (m.joins(Choices::Join::rows)) {
    warm_up(m);
    grid_dependency_sync();
  }
  trigger_next_launch();
  const Pacer pacer(state.turn);
  if (m.norm_weight && blockIdx.x == 0 && threadIdx.x == 0) {
    prefetch(m.norm_weight.data, m.columns * kernels::float_bytes(m.norm_weight.dtype));
  }
  if (threadIdx.x < panels)
    state.panels[threadIdx.x] = find_panel(m, first_run * m.run_items + threadIdx.x / 2, threadIdx.x % 2);
  if (m.joins(Choices::Join::columns) && threadIdx.x < m.spans)
    state.span_jumps[threadIdx.x] = find_span_jump(m, threadIdx.x);
  __syncthreads();

  std::conditional_t<kIsFloat8, Float8Feed, std::conditional_t<kIsNarrow, NarrowFeed, Feed>> feed(
      m, state, block_memory(m.slots_at), units, pacer);
  if (kHasBlocks && kUsual == kAnyFormat && m.codebooks_at > 0) stage_codebooks(block_memory<uint32_t>(m.codebooks_at));
  if (!kHasBlocks) prefetch_dense(m, state, units);
  // Few blocks have heads, and each has more than its slots hold.
  if (kHasBlocks && m.has_whole_heads && threadIdx.x < panels)
    prefetch(state.panels[threadIdx.x].data, m.spans * state.panels[threadIdx.x].unit_bytes);
  warm_up(m);
  if (threadIdx.x / kWarp == kMatVecWarps - 1 && m.while_waiting.weights[0].bytes > 0 &&
      pacer.idle_until(m.due(m.slots * kMatVecWarps)))
    ask_for(m.while_waiting, lane());
  pacer.await_turn();

  // With many rows, each is prepared in the second pass, after its thread's first unit, while the next are on the way.
  int unit = threadIdx.x / kPanelRows;
#pragma unroll 1
  for (int pass = 0; pass <= (m.preparers == 0); ++pass) {
    if (threadIdx.x < panels * kPanelRows && pass == (m.preparers == 0))
      epilogues[threadIdx.x] = prepare_epilogue(m, state);
    if (pass == 0) {
      // The input comes into shared memory times the norm's weight. The norm's scale is applied at the end.
      if (threadIdx.x >= m.preparers) {
        read_token<8>(m, m.x[m.heads.input_row()], (threadIdx.x - m.preparers) * kVec8,
                      (kThreads - m.preparers) * kVec8, m.spans * kSpanValues,
                      [&](const SpanPair& pair) { stage_input(m, pair, input); });
      }
      if constexpr (kIsNarrow) feed.begin();
      __syncthreads();
    }
    [[maybe_unused]] const int end = pass == 0 && m.preparers == 0 ? ::min(units, kTeams) : units;
    if constexpr (std::is_same_v<InputSpan, NarrowSpan>) {
      if (pass == 0) feed.multiply(input, sums);
    } else if constexpr (kHasBlocks) {
      while (unit < end) unit = feed.template multiply<kUsual>(unit, end, input, sums);
    } else {
      for (; unit < end; unit += kTeams) {
        const int index = panel_of(m, unit);
        const int span = unit - index * m.spans;
        sums[unit * kPanelRows + threadIdx.x % kPanelRows] = multiply_wide(m, state.panels[index], span, input[span]);
      }
    }
  }
  if constexpr (!kHasBlocks) ask_for(m.at_end);
  __syncthreads();
  finish_rows(m, epilogues, input, sums, threadIdx.x < panels * kPanelRows);
}

/// A norm of each head, or a partner that is not a fixed number of panels away, needs the whole head in one block.
bool needs_whole_heads(const Projection& call) {
  const auto& op = call.attention;
  return op && (op->q_norm_weight || op->k_norm_weight || op->v_norm_weight ||
                (op->style != "interleaved" && op->frequencies.size(0) > 0 &&
                 2 * op->frequencies.size(0) != op->key_cache.size(3)));
}

int run_items_of(const Projection& call) {
  return needs_whole_heads(call) ? call.attention->key_cache.size(3) / (2 * kPanelRows) : 1;
}

/// The kernel for the form in which a call's weights meet its input.
struct Variant {
  template <class InputSpan, DType kUsual = kAnyFormat>
  static Variant with() {
    return {matvec<InputSpan, kUsual>, sizeof(InputSpan)};
  }
  static Variant of(const Projection& call) {
    if (!is_block(call.matrices[0].weight.dtype()))
      return has_narrow_weights(call) ? with<NarrowSpan>() : with<WideSpan>();
    if (has_float8_weights(call)) return with<NarrowSpan, DType::fp8_128>();
    const auto has_only = [&](DType usual) {
      return std::ranges::all_of(call.matrices, [&](const Projection::Matrix& each) {
        return each.weight.dtype() == usual || each.weight.dtype() == DType::q6_k;
      });
    };
#define FRIT_CASE(name) \
  if (has_only(DType::name)) return with<RoundedSpan, DType::name>();
    FRIT_USUAL_FORMATS(FRIT_CASE)
#undef FRIT_CASE
    return with<RoundedSpan>();
  }

  void (*kernel)(MatVec);
  int span_bytes;
};

/// A block's shared memory.
struct Room {
  explicit Room(const Projection& call)
      : spans(ceil_div(call.x.size(-1), kSpanValues)),
        input_bytes(spans * Variant::of(call).span_bytes),
        item_bytes(2 * kPanelRows * (spans * sizeof(float) + sizeof(RowEpilogue))) {
    for (const auto& [weight, bias, y] : call.matrices)
      slot_bytes = std::max(slot_bytes, staged_span_bytes(weight.dtype()));
    if (has_codebooks(call)) codebook_bytes = kCodebookBytes;
    other_bytes = codebook_bytes;
    int least_slots = 0;
    if (has_float8_weights(call)) {
      feeds = kMatVecWarps;
      slot_bytes = Float8Feed::kSlotBytes;
      other_bytes += feeds * PanelRing::kBarrierBytes;
      least_slots = 1;
    } else if (has_narrow_weights(call)) {
      feeds = kMatVecWarps;
      slot_bytes = sizeof(NarrowFeed::Slot);
      least_slots = 1;
    } else if (!is_block(call.matrices[0].weight.dtype())) {
      most_slots = 0;
    }
    const int64_t left = kMaxSharedBytes - input_bytes - kLineBytes - other_bytes - least_slots * feeds * slot_bytes;
    most_items = std::min({int64_t{kMaxPanels / 2}, kMaxUnits / 2 / spans, left / item_bytes});
  }

  int64_t spans;
  int64_t input_bytes;
  int64_t item_bytes;
  int64_t most_items;
  /// The teams or warps that each have slots.
  int feeds = kTeams;
  int most_slots = kMatVecSlots;
  int slot_bytes = 0;
  int codebook_bytes = 0;
  /// The codebooks and the rings' barriers.
  int other_bytes = 0;
};

bool covers(const Projection& call) {
  const int64_t columns = call.x.size(-1);
  const bool blocks = is_block(call.matrices[0].weight.dtype());
  const int most_rows =
      call.precision == Precision::low || call.precision == Precision::high ? kIndependentRows : kMaxRows;
  if (columns == 0 || columns % kVec8 != 0 || call.tokens() > most_rows) return false;
  for (const auto& [weight, bias, y] : call.matrices) {
    if (blocks != is_block(weight.dtype()) || weight.size(0) > INT32_MAX / 4 || (!blocks && !fits_vec8(weight)))
      return false;
  }
  if (mixes_float8(call)) return false;
  if (call.attention && (call.attention->key_cache.size(3) % 16 != 0 || !Rotary::covers(*call.attention))) return false;
  return Room(call).most_items >= run_items_of(call);
}

/// What a launch reads before its turn, and for the next one. Each warp copies `warp_bytes` into each of its slots.
void schedule_early_reads(MatVec& m, const Run& run, int warp_bytes) {
  const LaunchTarget& target = LaunchTarget::of(run);
  // It cannot start before it has the ids of its experts.
  if (m.choices.join == Choices::Join::rows) return;
  m.pace = warp_bytes * kCyclesPerKibibyte / 1024;
  m.delay = target.followed_mixer && warp_bytes > 0 ? kLeadCycles : 0;
  if (target.was_mixer || target.followed_mixer)
    m.while_waiting = WeightPrefetch::after(run, WeightPrefetch::kAfterMixer);
  m.at_end = WeightPrefetch::after(run, WeightPrefetch::kBetweenDense);
}

/// `call` is staged. With `choices`, its weights are those of all experts, and `ids` and `gates` complete them.
void plan_launch(const Projection& call, PlanBuilder& plan, int heads = 1, Choices choices = {}, const Tensor& ids = {},
                 const Tensor& gates = {}) {
  const Gpu& gpu = Gpu::of(plan);
  const bool blocks = is_block(call.matrices[0].weight.dtype());
  const bool is_joined = choices.join != Choices::Join::none;
  const Room room(call);
  const int64_t outputs = call.matrices[0].y.size(1);
  MatVec sizes{};
  std::vector<Tensor> weights;
  int items = ceil_div(outputs, call.epilogue == Epilogue::gate ? kPanelRows : 2 * kPanelRows);
  for (const auto& [weight, bias, y] : call.matrices) {
    if (call.epilogue != Epilogue::gate && !weights.empty()) items += ceil_div(weight.size(0), 2 * kPanelRows);
    weights.push_back(weight);
  }
  sizes.slot_bytes = room.slot_bytes;
  sizes.span_reciprocal = ceil_div(1 << 20, room.spans);
  sizes.epilogue = call.epilogue;
  sizes.has_whole_heads = needs_whole_heads(call);
  sizes.run_items = run_items_of(call);
  sizes.choices = choices;

  // Some may have no items, but all multiprocessors get as many blocks.
  const int runs = items / sizes.run_items;
  const int64_t count = round_up(heads * ceil_div(runs, room.most_items / sizes.run_items), gpu.multiprocessors());
  if (count == 0) return;
  const int64_t blocks_each = count / heads;
  sizes.heads = {heads, int(blocks_each),
                 heads > 1 ? uint64_t(ceil_div(int64_t{1} << Heads::kFractionBits, blocks_each)) : 0};
  sizes.runs_each = runs / blocks_each;
  sizes.longer_blocks = runs % blocks_each;
  const int most_items = ceil_div(runs, blocks_each) * sizes.run_items;
  sizes.slots_at = round_up(room.input_bytes + most_items * room.item_bytes, kLineBytes);
  const int own_bytes = sizes.slots_at + room.other_bytes;
  sizes.slots = std::min(room.most_slots, (gpu.even_shared_bytes() - own_bytes) / (room.feeds * sizes.slot_bytes));
  // The experts' gate and up cannot copy ahead of their turn, so a second slot's copies would delay their input.
  if (choices.join == Choices::Join::rows && room.feeds == kTeams) sizes.slots = std::min(sizes.slots, 1);
  const int most_rows = 2 * kPanelRows * most_items;
  sizes.preparers = most_rows <= 2 * kWarp ? round_up(most_rows, kWarp) : 0;
  const int early_bytes = gpu.multiprocessors() * (blocks ? sizes.slots * room.feeds * sizes.slot_bytes
                                                          : kThreads * span_row_bytes(weights[0].dtype()));
  // With less memory on Hopper, two blocks could move in beside one of a launch that stands between.
  const Grid grid{.blocks = count,
                  .threads = kThreads,
                  .shared_bytes = gpu.is_hopper() ? gpu.even_shared_bytes()
                                                  : own_bytes + sizes.slots * room.feeds * sizes.slot_bytes,
                  .layers = int(call.x.size(0) / heads),
                  .is_even = true};
  sizes.codebooks_at = room.codebook_bytes > 0 ? grid.shared_bytes - room.codebook_bytes : 0;
  const auto kernel = Variant::of(call).kernel;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), gpu.even_shared_bytes());
  const bool is_one_round = count * grid.layers == gpu.multiprocessors();
  const auto step = [=](const Run& run) {
    MatVec m = sizes;
    static_cast<Products&>(m) = Products::bind(run, call);
    if (const auto& op = call.attention) {
      m.rotary = Rotary::bind(run, *op);
      m.head_norms[0] = kernels::floats(run, op->q_norm_weight);
      m.head_norms[1] = kernels::floats(run, op->k_norm_weight);
      m.head_norms[2] = kernels::floats(run, op->v_norm_weight);
    }
    if (is_joined || heads > 1) m.matrices[0].rows = m.matrices[1].rows = outputs;
    if (is_joined) {
      m.choices.ids = kernels::indices(run, ids);
      m.choices.gates = run.data<float>(gates);
      m.choices.faults = kernels::faults(run);
    }
    if (is_one_round) schedule_early_reads(m, run, blocks ? room.feeds * m.slot_bytes / kMatVecWarps : 0);
    launch(run, kernel, grid, m);
  };
  plan.launch(!is_joined && heads == 1 ? with_prefetch(step, weights, early_bytes) : step);
}

}  // namespace

bool plan_matvec(const Projection& given, PlanBuilder& plan) {
  if (!covers(given)) return false;
  Projection call = with_staged_inputs(given, plan);
  for (auto& [weight, bias, y] : call.matrices) {
    if (y) y = ops::output_as(plan, y, {call.x.size(0), weight.size(0)});
  }
  if (call.attention) call.attention = Rotary::staged(*call.attention, plan);
  plan_launch(call, plan);
  return true;
}

bool is_quicker_without_rotary(const Projection& call) {
  constexpr int64_t kWidestWholeHead = 128;
  if (!needs_whole_heads(call) || call.attention->key_cache.size(3) <= kWidestWholeHead) return false;
  Projection products = call;
  products.attention.reset();
  return Rotary::covers(*call.attention) && covers(products);
}

bool plan_head_matvecs(const ops::HeadLinear& op, PlanBuilder& plan) {
  constexpr int64_t kMostRows = 1 << 19;
  const int64_t heads = op.x.size(1);
  const bool is_ready = is_block(op.weight.dtype()) ? op.weight.is_packed() : op.weight.is_contiguous();
  if (!is_ready || op.y.elements() == 0 || op.x.size(0) > kIndependentRows || heads * op.y.size(2) > kMostRows)
    return false;
  Projection call{.x = op.x.select(1, 0),
                  .matrices = {{kernels::stacked_weights(plan, op.weight)}},
                  .precision = kernels::precision_called(op.precision)};
  if (!covers(call)) return false;
  call.x = op.x;
  call = with_staged_inputs(call, plan);
  call.matrices[0].y = ops::output_rows(plan, op.y);
  plan_launch(call, plan, heads);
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
                     .matrices = {{op.gate_weight, kernels::stacked_biases(plan, op.gate_bias), joined},
                                  {op.up_weight, kernels::stacked_biases(plan, op.up_bias)}},
                     .epilogue = Epilogue::gate,
                     .activation = kernels::GatedActivation::called(op.activation, op.limit)};
  Projection down{.x = joined,
                  .matrices = {{op.down_weight, kernels::stacked_biases(plan, op.down_bias)}},
                  .epilogue = Epilogue::add_residual,
                  .residual = op.residual};
  if (!covers(gate_up) || !covers(down)) return false;

  // Nothing may come between the two launches.
  for (Projection* call : {&gate_up, &down}) *call = with_staged_inputs(*call, plan);
  down.matrices[0].y = ops::output_rows(plan, op.y);
  const Tensor ids = ops::contiguous(plan, op.expert_ids);
  const Tensor gates = ops::contiguous(plan, op.gates);
  plan_launch(gate_up, plan, 1, {Choices::Join::rows, k, experts, int(hidden), int(spans)}, ids, gates);
  plan_launch(down, plan, 1, {Choices::Join::columns, k, experts, int(op.x.size(1)), int(spans)}, ids, gates);
  return true;
}

}  // namespace frit::cuda
