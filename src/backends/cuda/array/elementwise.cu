// Planning the elementwise engine.
#include "cuda/array/map.cuh"
#include "cuda/array/narrow_gelu.hpp"
#include "cuda/array/small_maps.hpp"

namespace frit::cuda {
namespace {

/// A line shorter than this would leave most of each thread tile empty.
constexpr int64_t kShortLine = 8;
constexpr int kCrossedSpread = 4;
constexpr int kCrossedRows = kTileThreads / kCrossedSpread;

uintptr_t alignment_of(const kernels::Map& map, int k) {
  return map.numbers[k] ? 0 : ops::address_bits(map.operands[k]) | stride_bits(map.walk, k, 1);
}

/// A copy of dense, aligned lines may as well move wider elements.
void widen_copy(kernels::Map& map) {
  kernels::Walk& walk = map.walk;
  for (int bytes = info(map.dtype).bytes; bytes < 4; bytes *= 2) {
    const bool dense = walk.byte_strides[0][0] == bytes && (map.numbers[1] || walk.byte_strides[1][0] == bytes);
    if (!dense || (alignment_of(map, 0) | alignment_of(map, 1) | walk.sizes[0] * bytes) % (2 * bytes) != 0) return;
    walk.sizes[0] /= 2;
    for (auto& strides : walk.byte_strides) strides[0] *= 2;
    if (map.numbers[1]) *map.numbers[1] |= *map.numbers[1] << 8 * bytes;
    map.dtype = map.dtypes[0] = map.dtypes[1] = bytes == 1 ? DType::u16 : DType::u32;
  }
}

DType lane_for(const kernels::Map& map) {
  const bool wide = info(map.dtype).bytes == 8 || info(map.dtypes[0]).bytes == 8;
  if (is_float(map.dtype)) return wide ? DType::f64 : DType::f32;
  if (map.dtype == DType::u64) return DType::u64;
  return wide || (map.dtype == DType::u32 && !map.is_copy()) ? DType::i64 : DType::i32;
}

template <class Walk>
void plan_patches(const kernels::Map& map, MapKernel<Walk> kernel, DType lane, int rows, PlanBuilder& plan) {
  const kernels::Walk& walk = map.walk;
  const int group = 16 / info(lane).bytes;
  const int spread = log_covering(ceil_div(walk.sizes[0], kGroups * group), std::min(kWarp, kTileThreads >> rows));
  MapCall<Walk> call{
      Walk(walk), {}, {}, map.function, spread, rows, ceil_div(walk.sizes[0], kGroups * group << spread)};
  for (int k = 0; k < map.count(); ++k) {
    Layout& layout = call.layouts[k] = Layout(map.dtypes[k], group, walk.byte_strides[k][0], alignment_of(map, k));
    layout.group_step = layout.step * (group << spread);
    layout.number = map.numbers[k].value_or(0);
    if (map.numbers[k]) layout.access = Access::number;
  }
  const int64_t threads = ceil_div(walk.lines, 1 << rows) * call.chunks << rows << spread;
  plan.launch([call, kernel, threads, places = map.places()](const Run& run) {
    MapCall<Walk> bound = call;
    for (int k = 0; k < kMaxOperands; ++k) bound.data[k] = run.data(places[k]);
    launch(run, kernel, {.blocks = ceil_div(threads, kTileThreads), .threads = kTileThreads, .may_be_padded = true},
           bound);
  });
}

const kernels::ElementwiseRegistration registration(kernel_table(), plan_map);

}  // namespace

void plan_map(kernels::Map&& map, PlanBuilder& plan) {
  if (plan_narrow_gelu(map, plan) || plan_small_map(map, plan)) return;
  if (map.is_copy()) widen_copy(map);
  kernels::Walk& walk = map.walk;
  const bool short_lines = walk.sizes[0] < kShortLine && walk.sizes[1] > walk.sizes[0];
  if (short_lines) walk.swap_axes(0, 1);
  const bool crossed = short_lines || walk.cross_transposed();

  const DType lane = lane_for(map);
  const int arity = map.count() - 1;
  if (lane == DType::f32 && Line::covers(walk)) return plan_patches(map, map_kernel<float, Line>(arity), lane, 0, plan);
  const MapKernel<> kernel = lane == DType::f32   ? map_kernel<float>(arity)
                             : lane == DType::f64 ? map_kernel<double>(arity)
                                                  : integer_map_kernel(lane, arity);
  plan_patches(map, kernel, lane, crossed ? log_covering(walk.sizes[1], kCrossedRows) : 0, plan);
}

}  // namespace frit::cuda
