// Running sums. A warp owns a part of a long line, and a thread a few columns of a short or strided one. Where there
// are several parts, their totals are summed first, so the order of additions is the same on every run.
#include "cuda/array/thread_tile.cuh"
#include "kernels/array/reduction.hpp"

namespace frit::cuda {
namespace {

constexpr int64_t kThreadsWanted = 1024;  // for each multiprocessor
constexpr int64_t kLeastSteps = 8;
constexpr int64_t kShortLine = 64;

struct ScanCall {
  /// The sequences: x, y and the carries of their first parts.
  kernels::Walk starts;
  Layout layouts[2];
  /// In bytes, along a sequence.
  int64_t steps[3];
  int64_t length;
  int64_t part_length;
  int64_t parts;
  int64_t items_per_line;
  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  const std::byte* carries = nullptr;
};

template <class T>
__device__ void scan_along(T (&values)[kThreadTileOf<T>], T& carry) {
  FRIT_UNROLL
  for (int g = 0; g < kGroups; ++g) {
    T* group = values + g * kGroupOf<T>;
    for (int e = 1; e < kGroupOf<T>; ++e) group[e] += group[e - 1];
    T total = group[kGroupOf<T> - 1];
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const T earlier = __shfl_up_sync(kAllLanes, total, distance);
      if (threadIdx.x % kWarp >= distance) total += earlier;
    }
    const T earlier = __shfl_up_sync(kAllLanes, total, 1);
    for (int e = 0; e < kGroupOf<T>; ++e) group[e] += threadIdx.x % kWarp == 0 ? carry : carry + earlier;
    carry += __shfl_sync(kAllLanes, total, kWarp - 1);
  }
}

template <class T, bool kByColumns>
__global__ __launch_bounds__(kTileThreads) void scan_parts(const __grid_constant__ ScanCall call) {
  constexpr int kGroup = kGroupOf<T>;
  constexpr int kGap = kByColumns ? 1 : kGroup * kWarp;
  const int64_t unit = (int64_t{blockIdx.x} * kTileThreads + threadIdx.x) / (kByColumns ? 1 : kWarp);
  const int64_t items = call.starts.lines * call.items_per_line;
  const int64_t part = kernels::quotient(unit, items);
  const int64_t line = kernels::quotient(unit - part * items, call.items_per_line);
  const int64_t column = (unit - part * items - line * call.items_per_line) * (kByColumns ? kGroup : 1);
  const int64_t columns = kByColumns ? call.starts.sizes[0] - column : 1;
  int64_t at[3];
  call.starts.locate(line, column, at);
  wait_for_previous_grid();
  if (part >= call.parts) return;

  T carries[kGroup] = {};
  for (int e = 0; e < kGroup; ++e) {
    const int64_t offset = at[2] + part * call.steps[2] + e * call.starts.byte_strides[2][0];
    if (part > 0 && e < columns) carries[e] = kernels::load<T>(call.carries + offset);
  }
  const int64_t last = min(call.length, (part + 1) * call.part_length);
  for (int64_t chunk = part * call.part_length; chunk < last; chunk += kGroups * kGap) {
    const int64_t first = chunk + (kByColumns ? 0 : threadIdx.x % kWarp * kGroup);
    const auto present =
        kByColumns ? Presence<T>::down(last - first, 1, columns) : Presence<T>::along(last - first, kGap);
    ThreadTile<T> tile;
    T values[kThreadTileOf<T>];
    tile.fetch(call.layouts[0], call.x + at[0] + first * call.steps[0], present);
    tile.unpack(call.layouts[0], values);
    if constexpr (kByColumns) {
      FRIT_UNROLL
      for (int i = 0; i < kThreadTileOf<T>; ++i) values[i] = carries[i % kGroup] += values[i];
    } else {
      scan_along(values, carries[0]);
    }
    tile.template store<false>(values, call.layouts[1], call.y + at[1] + first * call.steps[1], present);
  }
}

template <class T>
void plan_with(const kernels::Scan& scan, PlanBuilder& plan) {
  constexpr int kGroup = kGroupOf<T>;
  const int64_t length = scan.x.size(1);
  const bool by_columns = scan.x.size(2) >= kGroup || length < kShortLine;
  const int64_t chunk = by_columns ? kGroups : kThreadTileOf<T> * kWarp;
  const int64_t sequences = scan.x.size(0) * scan.x.size(2);
  const int64_t threads = by_columns ? ceil_div(sequences, kGroup) : sequences * kWarp;
  const int64_t split = std::max<int64_t>(Gpu::of(plan).multiprocessors() * kThreadsWanted / threads, 1);
  ScanCall planned{.length = length, .part_length = chunk * std::max(kLeastSteps, ceil_div(length, split * chunk))};
  planned.parts = ceil_div(length, planned.part_length);
  const std::array tensors{scan.x, scan.y,
                           planned.parts > 1 ? plan_carries(scan, planned.parts, planned.part_length, plan) : scan.y};
  planned.starts = kernels::Walk::over({tensors[0].select(1, 0), tensors[1].select(1, 0), tensors[2].select(1, 0)});
  planned.items_per_line = ceil_div(planned.starts.sizes[0], by_columns ? kGroup : 1);
  for (int k = 0; k < 3; ++k) planned.steps[k] = tensors[k].byte_strides()[1];
  for (int k = 0; k < 2; ++k) {
    const int64_t step = by_columns ? planned.starts.byte_strides[k][0] : planned.steps[k];
    const uintptr_t strides =
        by_columns ? stride_bits(planned.starts, k, 1) | planned.steps[k] : stride_bits(planned.starts, k, 0);
    Layout& layout = planned.layouts[k] =
        Layout(tensors[k].dtype(), kGroup, step, ops::address_bits(tensors[k]) | strides);
    layout.group_step = planned.steps[k] * chunk / kGroups;
    if (layout.access == Access::repeated) layout.access = Access::elements;  // What is absent must read as zero.
  }
  const int64_t units = planned.starts.lines * planned.items_per_line * planned.parts;
  plan.launch([=](const Run& run) {
    ScanCall call = planned;
    call.x = run.data(tensors[0]);
    call.y = run.data(tensors[1]);
    call.carries = run.data(tensors[2]);
    launch(run, by_columns ? scan_parts<T, true> : scan_parts<T, false>,
           {ceil_div(units * (by_columns ? 1 : kWarp), kTileThreads), kTileThreads}, call);
  });
}

bool plan_scan(const ops::CumulativeSum& op, PlanBuilder& plan) {
  const kernels::Scan scan = kernels::prepare_scan(op, plan);
  if (scan.x.elements() == 0) return true;
  (scan.lane == DType::f32   ? plan_with<float>
   : scan.lane == DType::f64 ? plan_with<double>
                             : plan_with<uint64_t>)(scan, plan);
  return true;
}

const Kernel<ops::CumulativeSum> cumulative_sum(kElements, plan_scan);

}  // namespace
}  // namespace frit::cuda
