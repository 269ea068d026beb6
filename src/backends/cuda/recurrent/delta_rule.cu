// gated_delta_rule, token by token with the state in registers.
//
// A short run is bound by the traffic of its state. `step_heads` gives a block one whole head of it, so in a decode
// step it also applies the norm, and is the only launch. A long run is bound by the chain of its tokens. `scan_rows`
// spreads a head over several blocks, so that even one run fills the GPU, and the norm then takes a launch of its own.
#include "cuda/recurrent/delta_state.cuh"
#include "cuda/runtime/prefetch.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 256;
/// Outside a decode step, runs of up to this many tokens are short.
constexpr int kShortRun = 4;

/// Guesses that the launch before this one leaves the run's slot as it is.
__device__ void prefetch_state(const DeltaRule& d, int run, int head) {
  constexpr int kLineFloats = kLineBytes / sizeof(float);
  constexpr int kLines = kMaxDeltaDim / kLineFloats;
  const int64_t slot = PendingIndex(d.runs.from_slots, run).get();
  if (slot < 0 || slot >= d.runs.slots) return;
  for (int i = threadIdx.x; i < d.value_dim * kLines; i += kThreads) {
    if (i % kLines * kLineFloats < d.key_dim) prefetch(d.states.row(slot, head, i / kLines) + i % kLines * kLineFloats);
  }
}

/// Unless it `is_alone`, it leaves out the long runs and the norm.
__global__ __launch_bounds__(kThreads, 2) void step_heads(const __grid_constant__ DeltaRule d, bool is_alone,
                                                          const __grid_constant__ WeightPrefetch upcoming) {
  constexpr int kRows = kMaxDeltaDim * DeltaTeam::kLanes / kThreads;
  __shared__ alignas(16) float results[kMaxDeltaDim];
  const int run = blockIdx.x / d.heads;
  const int head = blockIdx.x % d.heads;
  trigger_next_launch();
  warm_up(d);
  if (run < d.runs.count) prefetch_state(d, run, head);
  if (run == 0 && threadIdx.x == 0) prefetch(d.rate + head), prefetch(d.a_bias + head);
  if (blockIdx.x == 0 && d.gate && threadIdx.x < d.value_dim) prefetch(d.norm_weight + threadIdx.x);
  grid_dependency_sync();
  ask_for(upcoming);
  if (run >= d.runs.count) return;
  const PendingIndex from_slot(d.runs.from_slots, run);
  const kernels::TokenRange tokens = d.runs.tokens_of(run);
  if (head == 0 && threadIdx.x == kThreads - 1) d.runs.check_length(run);
  if (tokens.size() <= 0 || (!is_alone && tokens.size() > kShortRun)) return;

  const int first_row = DeltaTeam::number() * kRows;
  const bool has_norm = is_alone && d.gate;
  DeltaState<kRows> state(d, d.runs.checked_slot(from_slot.get()), head, first_row);
#pragma unroll 1
  for (int token = tokens.first; token < tokens.last; ++token) {
    if (has_norm && threadIdx.x < d.value_dim) prefetch(d.gate.row(token, head) + threadIdx.x);
    float v[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) v[i] = first_row < d.value_dim ? d.v.row(token, head)[first_row + i] : 0;
    const float result = state.step(DeltaToken::load(d, token, head), v);
    float* y = d.y.row(token, head);
    if (state.has_result()) (has_norm ? results : y)[state.result_row()] = result;
    if (!has_norm) continue;
    __syncthreads();
    if (threadIdx.x < kWarp) GatedNorm(d, token, head).apply(d, results, y);
    __syncthreads();
  }
}

// In `scan_rows`, the first half of a block's teams own rows, which gives each warp scheduler one warp of them. The
// others each own a token of the next chunk, and bring it into shared memory meanwhile.
constexpr int kScanTeams = kThreads / 2 / DeltaTeam::kLanes;
constexpr int kTeamRows = 2;
constexpr int kBlockRows = kScanTeams * kTeamRows;
constexpr int kChunk = kScanTeams;

struct alignas(16) StagedToken {
  float q[kMaxDeltaDim];
  float k[kMaxDeltaDim];
  float v[kBlockRows];
  DeltaFactors factors;
  int to_slot;
};

__device__ __forceinline__ void stage_token(const DeltaRule& d, int token, int head, int first_row, StagedToken& to) {
  constexpr int kValues = kBlockRows / DeltaTeam::kLanes;
  const int row = DeltaTeam::member() * kValues;
  float v[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i)
    v[i] = first_row + row < d.value_dim ? d.v.row(token, head)[first_row + row + i] : 0;
  const DeltaToken own = DeltaToken::load(d, token, head);
  own.q.store(to.q);
  own.k.store(to.k);
#pragma unroll
  for (int i = 0; i < kValues; ++i) to.v[row + i] = v[i];
  if (DeltaTeam::member() > 0) return;
  to.factors = own.factors;
  to.to_slot = own.to_slot;
}

/// Each key is read a token ahead, as the chain starts with it.
__device__ __forceinline__ void scan_chunk(DeltaState<kTeamRows>& state, const StagedToken (&chunk)[kChunk], int count,
                                           float* y, int64_t y_stride) {
  const bool has_result = state.has_result();
  KeyColumns k = KeyColumns::load(chunk[0].k);
#pragma unroll 2
  for (int i = 0; i < count; ++i, y += y_stride) {
    const StagedToken& staged = chunk[i];
    const DeltaToken token{KeyColumns::load(staged.q), k, staged.factors, staged.to_slot};
    const float2 v = reinterpret_cast<const float2*>(staged.v)[DeltaTeam::number()];
    k = KeyColumns::load(chunk[(i + 1) % kChunk].k);
    const float result = state.step(token, {v.x, v.y});
    if (has_result) *y = result;
  }
}

/// A block owns some rows of one head, for each long run that is dealt to its layer of the grid.
__global__ __launch_bounds__(kThreads, 2) void scan_rows(const __grid_constant__ DeltaRule d) {
  __shared__ StagedToken chunks[2][kChunk];
  const int head = blockIdx.x % d.heads;
  const int first_row = blockIdx.x / d.heads * kBlockRows;
  const bool is_loader = warp_number() >= kThreads / 2 / kWarp;
  const int team = DeltaTeam::number() % kScanTeams;
  wait_for_previous_grid();
#pragma unroll 1
  for (int run = blockIdx.y; run < d.runs.count; run += gridDim.y) {
    const kernels::TokenRange tokens = d.runs.tokens_of(run);
    if (tokens.size() <= kShortRun) continue;
    if (blockIdx.x == 0 && threadIdx.x == 0) d.runs.check_length(run);
    DeltaState<kTeamRows> state(d, is_loader ? -1 : d.runs.from_slot(run), head, first_row + team * kTeamRows);
#pragma unroll 1
    for (int first = tokens.first - kChunk, stage = 0; first < tokens.last; first += kChunk, stage ^= 1) {
      if (is_loader && first + kChunk < tokens.last) {
        stage_token(d, ::min(first + kChunk + team, tokens.last - 1), head, first_row, chunks[stage][team]);
      } else if (!is_loader && first >= tokens.first) {
        scan_chunk(state, chunks[stage ^ 1], ::min(kChunk, tokens.last - first),
                   d.y.row(first, head) + state.result_row(), d.y.strides[0]);
      }
      __syncthreads();
    }
  }
}

__global__ __launch_bounds__(kThreads) void norm_heads(const __grid_constant__ DeltaRule d) {
  const int64_t number = int64_t{blockIdx.x} * (kThreads / kWarp) + threadIdx.x / kWarp;
  const int token = quotient(number, d.heads);
  const int head = number - int64_t{token} * d.heads;
  wait_for_previous_grid();
  if (token < d.runs.tokens) GatedNorm(d, token, head).apply(d, d.y.row(token, head), d.y.row(token, head));
}

bool plan_delta_rule(const ops::GatedDeltaRule& given, PlanBuilder& plan) {
  // One long run about fills the GPU, so more layers would mostly be idle blocks.
  constexpr int64_t kMostLayers = 8;
  const int64_t tokens = given.v.size(0);
  const int64_t heads = given.v.size(1);
  const int64_t runs = given.from_slots.size(0);
  if (!kernels::fits_registers(given) || std::max({runs, tokens, int64_t{4}}) > kMaxBlocks / heads) return false;
  const std::optional<ops::GatedDeltaRule> op = kernels::staged(given, plan, sizeof(float4));
  if (!op) return false;
  const bool is_decode = kernels::is_decode_step(*op, kShortRun);
  const Grid whole_heads{.blocks = runs * heads, .threads = kThreads, .may_be_padded = true, .is_mixer = true};
  const Grid some_rows{.blocks = heads * ceil_div(op->v.size(2), kBlockRows),
                       .threads = kThreads,
                       .layers = int(std::min(runs, kMostLayers))};
  plan.launch([=, call = *op](const Run& run) {
    const DeltaRule d = kernels::bind(run, call);
    if (is_decode)
      return launch(run, step_heads, whole_heads, d, true, WeightPrefetch::after(run, WeightPrefetch::kBesideMixer));
    if (runs > 1) launch(run, step_heads, {runs * heads, kThreads}, d, false, {});
    launch(run, scan_rows, some_rows, d);
    if (d.gate) launch(run, norm_heads, {ceil_div(tokens * heads, kThreads / kWarp), kThreads}, d);
  });
  return true;
}

const Kernel<ops::GatedDeltaRule> gated_delta_rule(kFloats, plan_delta_rule);

}  // namespace
}  // namespace frit::cuda
