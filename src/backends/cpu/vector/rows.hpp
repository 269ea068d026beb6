// Vector code on runs of f32, compiled for each instruction set and picked at run time.
#pragma once

#include <string>

#include "kernels/formats/element.hpp"

namespace frit::cpu {

/// `count` values as f32: `x` itself if it is f32, else `buffer`, filled from it.
const float* widened(kernels::Floats x, int64_t count, float* buffer);
/// Always fills `buffer`.
void widen(kernels::Floats x, int64_t count, float* buffer);
void narrow(const float* x, int64_t count, kernels::Floats y);
void convert_row(kernels::Floats x, int64_t count, kernels::Floats y);

float sum_row(const float* x, int64_t count);
float sum_squared_distances(const float* x, int64_t count, float centre);
/// NaN wins.
float max_row(const float* x, int64_t count);
/// Replaces `x` with `exp(x - shift)`, and returns the sum.
float exp_row(float* x, int64_t count, float shift);
/// `y = (x - centre) * scale * weight + bias`. The last two may be null.
void affine_row(const float* x, int64_t count, float centre, float scale, const float* weight, const float* bias,
                float* y);

}  // namespace frit::cpu
