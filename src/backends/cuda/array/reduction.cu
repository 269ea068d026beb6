// The reduction engine. A team of threads owns one part of a result's elements, and each member folds a thread tile at
// a time. By rows, a thread tile lies along the elements of one result. By columns, its groups lie across neighbouring
// results, and so do up to 32 teams. Where there are several parts, a second launch merges them, always in the same
// order.
#include "cuda/array/math.cuh"
#include "cuda/array/thread_tile.cuh"

namespace frit::cuda {
namespace {

/// Starting and merging cost a thread as much as several steps, so there are only this many waves of them.
constexpr int64_t kWaves = 2;
constexpr int64_t kLeastSteps = 4;
/// The groups of this many neighbours fill whole sectors.
constexpr int kLeastTeam = 8;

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

/// One copy serves every kernel.
__device__ __noinline__ void store_result(const FoldCall& call, int64_t result, uint64_t bits) {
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

/// `position` is that of the thread tile's first element, and its groups are `gap` elements apart.
template <bool kWholeGroups, template <class> class State, class T, int kResults>
__device__ __forceinline__ void fold_tile(const FoldCall& call, const std::byte* at, Presence<T> present,
                                          kernels::Bits<sizeof(T)> position, int gap, State<T> (&states)[kResults]) {
  constexpr int kGroup = kGroupOf<T>;
  using Index = IndexOf<T>;
  ThreadTile<T> tile;
  T terms[kThreadTileOf<T>];
  tile.template fetch<kWholeGroups>(call.layout, at, present);
  tile.template unpack<kWholeGroups>(call.layout, terms);
  to_terms(call.formula, terms);
  if constexpr (kResults > 1) {
    FRIT_UNROLL
    for (int e = 0; e < kGroup; ++e) {
      const T down[kGroups] = {terms[e], terms[kGroup + e], terms[2 * kGroup + e], terms[3 * kGroup + e]};
      fold_in(
          states[e], call.formula, down, present.is_full(), [&](int g) { return present.has(g); },
          [&](Index slot) { return Index(position + slot * gap); });
    }
  } else {
    fold_in(
        states[0], call.formula, terms, present.is_full(), [&](int i) { return present.has(0, i); },
        [&](Index slot) { return Index(position + unsigned(slot) / kGroup * gap + unsigned(slot) % kGroup); });
  }
}

template <template <class> class State, class T, bool kByColumns, bool kWholeGroups>
__global__ __launch_bounds__(kTileThreads, resident_blocks<State<T>>(kByColumns, kWholeGroups)) void fold_parts(
    const __grid_constant__ FoldCall call) {
  constexpr int kGroup = kGroupOf<T>;
  constexpr int kResults = kByColumns ? kGroup : 1;

  const int across = kByColumns ? call.across : 0;
  const int member = threadIdx.x >> across & ((1 << call.team) - 1);
  const int64_t unit = (int64_t{blockIdx.x} * kTileThreads + threadIdx.x) >> across >> call.team;
  const int64_t part = kernels::quotient(unit, call.items);
  const int64_t item = unit - part * call.items;
  const int64_t line = kernels::quotient(item, call.items_per_line);
  const int64_t column =
      (((item - line * call.items_per_line) << across) + (threadIdx.x & ((1 << across) - 1))) * kResults;
  const int64_t columns = call.kept.sizes[0] - column;
  int64_t start[1];
  call.kept.locate(line, column, start);
  // A member's groups are this many elements apart.
  const int gap = (kByColumns ? 1 : kGroup) << call.team;
  wait_for_previous_grid();

  State<T> states[kResults];
  const int64_t last = min((part + 1) * call.steps_per_part, call.along.lines * call.steps_per_line);
  for (int64_t step = part * call.steps_per_part; step < last;) {
    const int64_t row = call.along.rank == 1 ? 0 : kernels::quotient(step, call.steps_per_line);
    const int64_t chunk = step - row * call.steps_per_line;
    const int64_t first = chunk * kGroups * gap + member * (kByColumns ? 1 : kGroup);
    int64_t offset[1];
    call.along.locate(row, first, offset);
    const std::byte* at = call.x + start[0] + offset[0];

    auto position = kernels::Bits<sizeof(T)>(row * call.along.sizes[0] + first);
    const int count = min(min(call.steps_per_line - chunk, last - step), int64_t{INT32_MAX});
    int64_t left = call.along.sizes[0] - first;
#pragma unroll 1
    for (int i = count; i > 0; --i) {
      // A thread tile of narrow elements is too few bytes in flight, so the L2 cache is asked for the next one.
      if (kWholeGroups && call.layout.bytes <= 2 && i > 1 && left > 2 * kGroups * gap && columns > 0) {
        prefetch(at + (kGroups + threadIdx.x % kGroups) * call.layout.group_step);
      }
      const auto present = kByColumns ? Presence<T>::down(left, gap, columns) : Presence<T>::along(left, gap);
      fold_tile<kWholeGroups>(call, at, present, position, gap, states);
      left -= kGroups * gap;
      position += kGroups * gap;
      at += kGroups * call.layout.group_step;
    }
    step += count;
  }

  FRIT_UNROLL
  for (int e = 0; e < kResults; ++e) {
    const State<T> state = merge_team(states[e], across, call.team);
    if (member != 0 || part >= call.parts || e >= columns) continue;
    const int64_t result = line * call.kept.sizes[0] + column + e;
    if (call.parts == 1) finish(call, result, state);
    if (call.parts > 1) reinterpret_cast<State<T>*>(call.partials)[result * call.parts + part] = state;
  }
}

template <class State>
__global__ __launch_bounds__(kTileThreads) void merge_parts(const __grid_constant__ FoldCall call, int team) {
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

template <template <class> class State, class T>
void plan_with(const kernels::Reduction& reduction, PlanBuilder& plan) {
  const FoldCall planned = divide_work<State<T>>(reduction, Gpu::of(plan));
  const int64_t results = planned.kept.elements();
  const Tensor partials = plan.temporary({planned.parts > 1 ? results : 0, planned.parts, sizeof(State<T>)}, DType::u8);
  const bool whole_groups = planned.layout.access == Access::groups;
  const auto kernel = std::array{fold_parts<State, T, false, false>, fold_parts<State, T, false, true>,
                                 fold_parts<State, T, true, false>,
                                 fold_parts<State, T, true, true>}[2 * reduction.by_columns + whole_groups];
  plan.launch([=, x = reduction.x, y = reduction.y](const Run& run) {
    FoldCall call = planned;
    call.x = run.data(x);
    call.y = run.data(y);
    call.partials = run.data(partials);
    launch(run, kernel, {ceil_div(call.items * call.parts << call.across << call.team, kTileThreads), kTileThreads},
           call);
    if (call.parts == 1) return;
    const int team = log_covering(ceil_div(call.parts, 4), kTileThreads);
    launch(run, merge_parts<State<T>>, {ceil_div(results << team, kTileThreads), kTileThreads}, call, team);
  });
}

void plan_reduction(const kernels::Reduction& reduction, PlanBuilder& plan) {
  with_state(reduction.formula,
             [&]<template <class> class State, class T>(State<T>*) { plan_with<State, T>(reduction, plan); });
}

const kernels::ReductionRegistration registration(kernel_table(), plan_reduction);

}  // namespace
}  // namespace frit::cuda
