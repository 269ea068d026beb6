#pragma once

#include <cstdint>

namespace frit::shared {

/// What an elementwise engine can compute. Each kernel language has one expression for each.
// clang-format off
enum class Function : uint8_t {
  identity, exp, tanh, erf, rsqrt, sin, cos, sigmoid, gelu, gelu_tanh,
  add, subtract, multiply, divide, pow, maximum, less, silu_mul, add_relu, bias_gelu, bias_gelu_tanh,
  where,
};
// clang-format on

inline constexpr int kFunctions = static_cast<int>(Function::where) + 1;

constexpr int arity(Function function) { return function < Function::add ? 1 : function < Function::where ? 2 : 3; }

/// The tanh form of GELU is `x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x))`, which cannot cancel or overflow.
inline constexpr float kGeluLinear = 1.5957691216F;  // twice the root of 2 / pi
inline constexpr float kGeluCubic = kGeluLinear * 0.044715F;

}  // namespace frit::shared
