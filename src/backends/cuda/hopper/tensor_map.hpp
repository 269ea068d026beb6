#pragma once

#include <cuda.h>

#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

/// A tile in shared memory has rows of this many 16-bit values: 128 bytes, swizzled in groups of eight rows.
inline constexpr int kTileDepth = 64;

/// Whether the copy engine can walk the strides of these dense rows, which start at multiples of 16 bytes.
bool is_walkable(const Tensor& x);
/// Describes a tensor of 16-bit values to the copy engine, which then takes tiles from its last two axes.
CUtensorMap map_of(const Run& run, const Tensor& x, uint32_t tile_rows);

}  // namespace frit::cuda
