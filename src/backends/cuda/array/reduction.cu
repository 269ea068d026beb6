// Reductions of what is in memory.
#include "cuda/array/fold.cuh"

namespace frit::cuda {
namespace {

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
    fold_along(states[0], call.formula, terms, present, position, gap);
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
    hand_in(call, line * call.kept.sizes[0] + column + e, part, state);
  }
}

template <template <class> class State, class T>
void plan_with(const kernels::Reduction& reduction, PlanBuilder& plan) {
  const FoldCall planned = divide_work<State<T>>(reduction, Gpu::of(plan));
  const bool whole_groups = planned.layout.access == Access::groups;
  const auto kernel = std::array{fold_parts<State, T, false, false>, fold_parts<State, T, false, true>,
                                 fold_parts<State, T, true, false>,
                                 fold_parts<State, T, true, true>}[2 * reduction.by_columns + whole_groups];
  plan_passes<State<T>>(planned, reduction.y, plan,
                        [kernel, x = reduction.x](const Run& run, FoldCall& call, Grid grid) {
                          call.x = run.data(x);
                          launch(run, kernel, grid, call);
                        });
}

void plan_reduction(const kernels::Reduction& reduction, PlanBuilder& plan) {
  with_state(reduction.formula,
             [&]<template <class> class State, class T>(State<T>*) { plan_with<State, T>(reduction, plan); });
}

const kernels::ReductionRegistration registration(kernel_table(), plan_reduction);

}  // namespace
}  // namespace frit::cuda
