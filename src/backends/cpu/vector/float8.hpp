// Vector code on e4m3 floats, compiled for each instruction set.
#pragma once

#include "cpu/vector/blocks.hpp"

namespace frit::cpu {

/// The input of this many tokens stays in the second-level cache, and outweighs the work of widening a weight.
inline constexpr int kFloat8Tokens = 24;

/// As `multiply_panels`, for FP8_128 and an input that is not rounded. A token's results are the same in any company.
void multiply_float8_panels(Panels panels, int64_t columns, Tile<const float> x, int64_t tokens, Tile<float> y);

/// Writes `count` rows of `length` values to `y`, one straight after the other.
void widen_e4m3(Tile<const std::byte> rows, int64_t count, int64_t length, float* y);

}  // namespace frit::cpu
