// Elementwise functions and casts on dense runs, compiled for each instruction set.
#pragma once

#include "args/functions.hpp"
#include "kernels/formats/element.hpp"

namespace frit::cpu {

/// The inputs have `dtype`, which is an integer, f32 or f64. So has `y`, unless the function is a predicate.
/// `y` may be one of the inputs.
void map_row(ops::Function function, DType dtype, const void* const* inputs, int64_t count, void* y);

void convert_run(DType from, const std::byte* x, int64_t count, DType to, std::byte* y);

}  // namespace frit::cpu
