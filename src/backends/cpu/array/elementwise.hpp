// One elementwise function on one tile.
#pragma once

#include "cpu/array/transfer.hpp"
#include "kernels/array/elementwise.hpp"

namespace frit::cpu {

/// From this length on, a line is better computed where it lies than gathered with others.
inline constexpr int64_t kLongLine = 128;
/// Where an operand is transposed, tiles are squares of this side.
inline constexpr int64_t kSquareSide = 32;

/// What the function is computed in.
DType lane_of(const kernels::MapForm& map);
/// Input `k`, which is a number.
Grid number_grid(const kernels::MapForm& map, int k);
/// Puts `count` copies of each input that is a number into its buffer, where `map_tile` leaves them.
void fill_numbers(const kernels::MapForm& map, DType lane, int64_t count, TileBuffer* buffers);
/// There is a grid and a buffer for the output, and then for each input.
void map_tile(const kernels::MapForm& map, DType lane, Grid* grids, int64_t lines, int64_t columns,
              TileBuffer* buffers);

}  // namespace frit::cpu
