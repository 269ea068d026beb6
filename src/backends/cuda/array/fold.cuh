// The reduction engine. A team of threads owns one part of a result's elements, and each member folds a thread tile at
// a time. By rows, a thread tile lies along the elements of one result. By columns, its groups lie across neighbouring
// results, and so do up to 32 teams. Where there are several parts, a second launch merges them, always in the same
// order.
#pragma once

#include "cuda/array/math.cuh"
#include "cuda/array/thread_tile.cuh"

namespace frit::cuda {

/// Starting and merging cost a thread as much as several steps, so there are only this many waves of them.
inline constexpr int64_t kWaves = 2;
inline constexpr int64_t kLeastSteps = 4;
/// The groups of this many neighbours fill whole sectors.
inline constexpr int kLeastTeam = 8;

/// The blocks on a multiprocessor. Fewer leave each thread more registers.
template <class State>
constexpr int resident_blocks(bool by_columns, bool whole_groups) {
  if (!whole_groups || std::is_same_v<State, Exponentials<double>>) return 2;
  return alignof(State) == 8 || (by_columns && sizeof(State) > 16) ? 3 : 4;
}

struct FoldCall {
  kernels::Walk kept;
  kernels::Walk along;
  Formula formula;
  Layout layout;
  DType y_dtype;
  /// Logarithms: of the teams that lie side by side, and of the members of each.
  int across;
  int team;
  /// An item is one result, or by columns one stretch of a line of results. A step is one thread tile for each member.
  int64_t items;
  int64_t items_per_line;
  int64_t steps_per_line;

  int64_t steps_per_part;
  int64_t parts;

  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  std::byte* partials = nullptr;  ///< [results, parts] states
};

/// Member 0 gets the result. The members are 2^across threads apart.
template <class State>
__device__ State merge_team(State state, int across, int team) {
  __shared__ alignas(State) std::byte room[kTileThreads * sizeof(State)];
  auto* states = reinterpret_cast<State*>(room);
  const int end = 1 << across << team;
  int distance = 1 << across;
#pragma unroll 1
  for (; distance < end; distance *= 2) {
    State other = shuffle_xor(state, distance % kWarp);
    if (distance >= kWarp) {
      __syncthreads();
      states[threadIdx.x] = state;
      __syncthreads();
      other = states[threadIdx.x ^ distance];
    }
    state = State::merge(state, other);
  }
  return state;
}

/// One copy serves every kernel of a file.
static __device__ __noinline__ void store_result(const FoldCall& call, int64_t result, uint64_t bits) {
  int64_t offsets[2];
  call.kept.locate(result, offsets);
  std::byte* y = call.y + offsets[1];
  switch (call.formula.result) {
    case DType::f32: return kernels::store_as(call.y_dtype, y, double{__uint_as_float(bits)});
    case DType::f64: return kernels::store_as(call.y_dtype, y, kernels::same_bits<double>(bits));
    default:
      return kernels::store_as(call.y_dtype, y, call.formula.result == DType::i32 ? int32_t(bits) : int64_t(bits));
  }
}

template <template <class> class State, class T>
__device__ void finish(const FoldCall& call, int64_t result, const State<T>& state) {
  store_result(call, result, kernels::same_bits<kernels::Bits<sizeof(T)>>(state.result(call.formula)));
}

/// Adds the terms of a thread tile that lies along one result. `position` is that of its first element, and its groups
/// are `gap` elements apart.
template <template <class> class State, class T>
__device__ __forceinline__ void fold_along(State<T>& state, const Formula& formula, const T (&terms)[kThreadTileOf<T>],
                                           Presence<T> present, kernels::Bits<sizeof(T)> position, int gap) {
  constexpr int kGroup = kGroupOf<T>;
  using Index = IndexOf<T>;
  fold_in(
      state, formula, terms, present.is_full(), [&](int i) { return present.has(0, i); },
      [&](Index slot) { return Index(position + unsigned(slot) / kGroup * gap + unsigned(slot) % kGroup); });
}

/// Finishes a result, or keeps one of its parts for merging.
template <class State>
__device__ void hand_in(const FoldCall& call, int64_t result, int64_t part, const State& state) {
  if (call.parts == 1) finish(call, result, state);
  if (call.parts > 1) reinterpret_cast<State*>(call.partials)[result * call.parts + part] = state;
}

template <class State>
static __global__ __launch_bounds__(kTileThreads) void merge_parts(const __grid_constant__ FoldCall call, int team) {
  const int64_t result = (int64_t{blockIdx.x} * kTileThreads + threadIdx.x) >> team;
  const int member = threadIdx.x & ((1 << team) - 1);
  const bool active = result < call.kept.elements();
  const State* partials = reinterpret_cast<const State*>(call.partials) + result * call.parts;
  wait_for_previous_grid();
  State state;
#pragma unroll 4
  for (int64_t part = member; active && part < call.parts; part += 1 << team)
    state = State::merge(state, partials[part]);
  state = merge_team(state, 0, team);
  if (active && member == 0) finish(call, result, state);
}

template <class State>
FoldCall divide_work(const kernels::Reduction& reduction, const Gpu& gpu) {
  const kernels::Walk& kept = reduction.kept;
  const kernels::Walk& along = reduction.along;
  const bool by_columns = reduction.by_columns;
  const int group = 16 / info(reduction.formula.lane).bytes;
  const uintptr_t alignment = ops::address_bits(reduction.x) | stride_bits(kept, 0, by_columns ? 1 : 0) |
                              stride_bits(along, 0, by_columns ? 0 : 1);
  FoldCall call{kept, along, reduction.formula,
                Layout(reduction.x_dtype, group, (by_columns ? kept : along).byte_strides[0][0], alignment),
                reduction.y_dtype};
  // Only a line is repeated, and by columns the groups are in different lines.
  if (by_columns && call.layout.access == Access::repeated) call.layout.access = Access::elements;
  call.across = by_columns ? log_covering(ceil_div(kept.sizes[0], group), kWarp) : 0;
  call.items_per_line = by_columns ? ceil_div(kept.sizes[0], group << call.across) : kept.sizes[0];
  call.items = kept.lines * call.items_per_line;

  // A team grows past the least, and a result splits into parts, only while the device would be short of threads.
  const int64_t blocks =
      kWaves * gpu.multiprocessors() * resident_blocks<State>(by_columns, call.layout.access == Access::groups);
  const int64_t wanted = ceil_div(blocks * kTileThreads, call.items << call.across);
  const int64_t tile = by_columns ? kGroups : kGroups * group;
  const int64_t useful = std::min(ceil_div(along.sizes[0], tile), std::max<int64_t>(wanted, kLeastTeam >> call.across));
  call.team = log_covering(useful, kTileThreads >> call.across);
  call.layout.group_step = along.byte_strides[0][0] * (tile / kGroups << call.team);
  call.steps_per_line = ceil_div(along.sizes[0], tile << call.team);

  const int64_t steps = along.lines * call.steps_per_line;
  call.steps_per_part = std::max(kLeastSteps, ceil_div(steps, ceil_div(wanted, 1 << call.team)));
  call.parts = std::max<int64_t>(ceil_div(steps, call.steps_per_part), 1);
  return call;
}

/// Adds the step. `fold(run, call, grid)` launches the kernel that folds each part.
template <class State>
static void plan_passes(const FoldCall& planned, const Tensor& y, PlanBuilder& plan, const auto& fold) {
  const int64_t results = planned.kept.elements();
  const Tensor partials = plan.temporary({planned.parts > 1 ? results : 0, planned.parts, sizeof(State)}, DType::u8);
  plan.launch([=](const Run& run) {
    FoldCall call = planned;
    call.y = run.data(y);
    call.partials = run.data(partials);
    fold(run, call, Grid{ceil_div(call.items * call.parts << call.across << call.team, kTileThreads), kTileThreads});
    if (call.parts == 1) return;
    const int team = log_covering(ceil_div(call.parts, 4), kTileThreads);
    launch(run, merge_parts<State>, {ceil_div(results << team, kTileThreads), kTileThreads}, call, team);
  });
}

}  // namespace frit::cuda
