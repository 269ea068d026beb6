// The elementwise engine. A task owns some tiles of the walk's two innermost axes. It brings each input's tile to a
// dense run of the type that is computed in, so one loop for each function and type serves every layout.
#include "cpu/array/elementwise.hpp"

#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/maps.hpp"

namespace frit::cpu {
namespace {

/// Whether a function only asks of operand `k` if it is 0. Any other needs a boolean's byte converted to 0 or 1.
bool only_tests(ops::Function function, int k) {
  using enum ops::Function;
  return function == logical_and || function == logical_or || function == logical_xor || function == logical_not ||
         (function == where && k == 1);
}

class Mapping {
 public:
  explicit Mapping(const kernels::Map& map) : map_(map), places_(map.places()), lane_(lane_of(map)) {
    const kernels::Walk& walk = map_.walk;
    const bool crossed = map_.walk.cross_transposed();
    // A cast needs no buffers of its own, so it takes longer runs.
    const int64_t buffered = kTileElements * std::max(1, 4 / info(lane_).bytes);
    const int64_t room = crossed ? kTileElements : map.function == ops::Function::identity ? kTaskElements : buffered;
    width_ = std::min(walk.sizes[0], crossed ? room / std::min(kSquareSide, walk.sizes[1]) : room);
    height_ = crossed || width_ < kLongLine ? std::min(walk.sizes[1], room / width_) : 1;
    across_ = ceil_div(walk.sizes[0], width_);
    down_ = ceil_div(walk.sizes[1], height_);
  }

  void operator()(const Run& run) const {
    const int64_t tiles = across_ * down_ * (map_.walk.lines / map_.walk.sizes[1]);
    for_each_range(tiles, width_ * height_, thread_count(),
                   [&](int64_t first, int64_t last, int) { run_tiles(run, first, last); });
  }

 private:
  void run_tiles(const Run& run, int64_t first, int64_t last) const {
    const kernels::Walk& walk = map_.walk;
    Grid whole[kMaxOperands];
    TileBuffer buffers[kMaxOperands];
    for (int k = 0; k < map_.count(); ++k) {
      whole[k] = map_.numbers[k]
                     ? number_grid(map_, k)
                     : Grid{run.data(places_[k]), map_.dtypes[k], walk.byte_strides[k][0], walk.byte_strides[k][1]};
    }
    fill_numbers(map_, lane_, width_ * height_, buffers);
    for (int64_t tile = first; tile < last; ++tile) {
      const int64_t band = kernels::quotient(tile, across_);
      const int64_t plane = kernels::quotient(band, down_);
      const int64_t column = (tile - band * across_) * width_;
      const int64_t line = (band - plane * down_) * height_;
      int64_t offsets[kMaxOperands];
      walk.locate(plane * walk.sizes[1] + line, column, offsets);
      Grid grids[kMaxOperands];
      for (int k = 0; k < map_.count(); ++k) (grids[k] = whole[k]).data += offsets[k];
      map_tile(map_, lane_, grids, std::min(height_, walk.sizes[1] - line), std::min(width_, walk.sizes[0] - column),
               buffers);
    }
  }

  kernels::MapForm map_;
  kernels::Map::Places places_;
  DType lane_;
  int64_t width_;
  int64_t height_;
  int64_t across_;
  int64_t down_;
};

const kernels::ElementwiseRegistration elementwise_kernels(kernel_table(), [](kernels::Map&& map, PlanBuilder& plan) {
  plan.launch(Mapping(map));
});

}  // namespace

DType lane_of(const kernels::MapForm& map) {
  return map.dtype == DType::boolean ? DType::u8 : is_float(map.dtype) ? result_type(map.dtype, DType::f32) : map.dtype;
}

Grid number_grid(const kernels::MapForm& map, int k) {
  return {reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&*map.numbers[k])), map.dtypes[k], 0};
}

void fill_numbers(const kernels::MapForm& map, DType lane, int64_t count, TileBuffer* buffers) {
  if (map.function == ops::Function::identity) return;
  for (int k = 1; k < map.count(); ++k) {
    if (map.numbers[k]) transfer(number_grid(map, k), Grid::dense(buffers[k].bytes, lane), 1, count);
  }
}

void map_tile(const kernels::MapForm& map, DType lane, Grid* grids, int64_t lines, int64_t columns,
              TileBuffer* buffers) {
  if (map.function == ops::Function::identity) return transfer(grids[1], grids[0], lines, columns);
  const void* inputs[kMaxOperands - 1];
  for (int k = 1; k < map.count(); ++k) {
    if (grids[k].dtype == DType::boolean && only_tests(map.function, k)) grids[k].dtype = DType::u8;
    inputs[k - 1] = map.numbers[k] ? buffers[k].bytes : read_run(grids[k], lane, lines, columns, buffers[k]);
  }
  const DType result = kernels::traits(map.function).is_predicate ? DType::boolean : lane;
  const bool direct = grids[0].is_run(result, lines, columns);
  map_row(map.function, lane, inputs, lines * columns, direct ? grids[0].data : buffers[0].bytes);
  if (!direct) transfer(Grid::dense(buffers[0].bytes, result, columns), grids[0], lines, columns);
}

}  // namespace frit::cpu
