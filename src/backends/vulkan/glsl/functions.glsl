// The formula of each elementwise function. A predicate gives 0 or 1.
#include "args/functions.glsl"

#ifdef LANE_I64
/// With `is_unsigned`, the operands are the bits of u64s.
bool is_less(T a, T b, bool is_unsigned) { return is_unsigned ? uint64_t(a) < uint64_t(b) : a < b; }

T divide_down(T a, T b, bool is_unsigned) {
  if (b == 0) return 0;
  if (is_unsigned) return T(uint64_t(a) / uint64_t(b));
  const bool negative = (a < 0) != (b < 0);
  const uint64_t size = uint64_t(abs(a)) / uint64_t(abs(b));
  return negative ? -T(size) - T(size * uint64_t(abs(b)) != uint64_t(abs(a))) : T(size);
}

T integer_power(T base, T exponent, bool is_unsigned) {
  if (!is_unsigned && exponent < 0) return base == -1 && (exponent & 1) != 0 ? base : T(base == 1 || base == -1);
  T power = 1;
  for (uint64_t rest = uint64_t(exponent); rest != 0; rest >>= 1, base *= base) {
    if ((rest & 1) != 0) power *= base;
  }
  return power;
}

T apply_own(uint function, T a, T b, T c, bool is_unsigned) {
  const T raised = is_less(a, b, is_unsigned) ? b : a;
  switch (function) {
    case F_floor_divide: return divide_down(a, b, is_unsigned);
    case F_remainder: return b == 0 ? 0 : a - b * divide_down(a, b, is_unsigned);
    case F_pow: return integer_power(a, b, is_unsigned);
    case F_minimum: return is_less(a, b, is_unsigned) ? a : b;
    case F_maximum: return raised;
    case F_clip: return is_less(raised, c, is_unsigned) ? raised : c;
    case F_relu: return is_unsigned ? a : max(a, 0l);
    case F_abs: return is_unsigned ? a : abs(a);
    case F_negative: return -a;
    case F_sign: return is_unsigned || a >= 0 ? T(a != 0) : -1;
    case F_bitwise_and: return a & b;
    case F_bitwise_or: return a | b;
    case F_bitwise_xor: return a ^ b;
    case F_bitwise_invert: return ~a;
    case F_bitwise_left_shift: return uint64_t(b) < 64 ? a << int(b) : 0;
    case F_bitwise_right_shift:
      if (is_unsigned) return uint64_t(b) < 64 ? T(uint64_t(a) >> int(b)) : 0;
      return a >> (uint64_t(b) < 64 ? int(b) : 63);
    case F_signbit: return T(!is_unsigned && a < 0);
    case F_isnan:
    case F_isinf: return 0;
    case F_isfinite: return 1;
  }
  return a;
}
#else
#include "math.glsl"

bool is_less(T a, T b, bool is_unsigned) { return a < b; }

T times_sigmoid(T x, T argument) {
  // The exponential is of a negative number, so that the divisor stays where GLSL defines division.
  const T power = exp_of(-abs(argument));
  return x * ((argument < 0 ? power : 1) / (1 + power));
}

T gelu(T x) {
  const T tail = erfc_of(abs(x) * T(0.7071067811865476lf)) / 2;
  return x * (x < 0 ? tail : 1 - tail);
}

T gelu_tanh(T x) { return times_sigmoid(x, x * (x * x * T(1.5957691216057308lf * 0.044715lf) + T(1.5957691216057308lf))); }

T divide_down(T a, T b, bool gives_rest) {
  const T rest = fmod_of(a, b);
  const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
  if (gives_rest) return rest == 0 ? with_sign(rest, b) : rounded_up ? rest + b : rest;
  const T near = divide(a - rest, b) - T(rounded_up);
  const T whole = near - floor(near) > 0.5 ? floor(near) + 1 : floor(near);
  return b == 0 ? a / b : whole == 0 ? with_sign(whole, a / b) : whole;
}

/// lavapipe's `roundEven` is wrong for f64. Adding a number with no fraction bits rounds as well.
T rounded_size(T size) { return size < power_of_two(kFraction) ? size + power_of_two(kFraction) - power_of_two(kFraction) : size; }

T circular(uint function, T x) {
  T cosine, sine;
  sincos_of(x, cosine, sine);
  return function == F_sin ? sine : function == F_cos ? cosine : divide(sine, cosine);
}

// Each of the next four serves several functions, so that the long formula that they share is compiled once.

T inverse_circular(uint function, T a, T b) {
  if (function == F_atan) b = 1;
  if (function == F_asin || function == F_acos) b = abs(a) <= 1 ? root((1 - a) * (1 + a)) : REAL_NAN;
  return atan2_of(function == F_acos ? b : a, function == F_acos ? a : b);
}

T logarithm(uint function, T x) {
  // What is left of 1 / log(base) after rounding comes second.
  const T factors[2] = function == F_log2 ? T[](T(1.4426950408889634lf), BY_WIDTH(1.92596299e-8, 2.0355273740931033e-17lf))
                                          : T[](T(0.4342944819032518lf), BY_WIDTH(-1.01030501e-8, 1.098319650216765e-17lf));
  return scaled_log(x, factors[0], factors[1]);
}

T from_exp(uint function, T x) {
  // The root of a large power is taken, as half of that power may be finite where the power is not.
  const T argument = function == F_expm1 ? x : abs(x);
  const bool is_large = function != F_expm1 && argument > 40;
  const T power = exp_of(is_large ? argument / 2 : argument, 0);
  if (is_large) return with_sign(power / 2 * power, function == F_sinh ? x : 1);
  if (function == F_cosh) return (power + 1 / power) / 2;
  const T above_one = abs(x) < 0.34 ? small_expm1(argument) : power - 1;
  return with_sign(function == F_expm1 ? above_one : (above_one + divide(above_one, power)) / 2, x);
}

T from_log1p(uint function, T a, T b) {
  const T size = abs(a);
  // From here on, asinh and acosh are log(2 * size).
  const bool is_large = (function == F_asinh || function == F_acosh) && size > power_of_two(28);
  T argument = a;
  if (function == F_asinh) argument = is_large ? size - 1 : size + size * size / (1 + root(1 + size * size));
  if (function == F_acosh) argument = a < 1 ? REAL_NAN : is_large ? a - 1 : (a - 1) + root((a - 1) * (a + 1));
  if (function == F_atanh) argument = size > 1 ? REAL_NAN : size == 1 ? REAL_INFINITY : divide(2 * size, 1 - size);
  if (function == F_logaddexp) argument = a == b ? 1 : exp_of(-abs(a - b), 0);
  const T result = log1p_of(argument);
  if (function == F_log1p) return result;
  if (function == F_logaddexp) return larger(a, b) + result;
  return with_sign(function == F_atanh ? result / 2 : is_large ? result + T(0.6931471805599453lf) : result, a);
}

T apply_own(uint function, T a, T b, T c, bool is_unsigned) {
  switch (function) {
    case F_divide: return divide(a, b);
    case F_reciprocal: return divide(1, a);
    case F_floor_divide:
    case F_remainder: return divide_down(a, b, function == F_remainder);
    case F_pow: return pow_of(a, b);
    case F_minimum: return smaller(a, b);
    case F_maximum: return larger(a, b);
    case F_clip: return smaller(larger(a, b), c);
    case F_relu: return larger(a, 0);
    case F_abs: return with_sign(a, 1);
    case F_negative: return negated(a);
    case F_sign: return a > 0 ? 1 : a < 0 ? -1 : isnan(a) ? a : 0;
    case F_round: return with_sign(rounded_size(abs(a)), a);
    case F_floor: return floor(a);
    case F_ceil: return ceil(a);
    case F_trunc: return with_sign(trunc(a), a);  // lavapipe loses the sign of a zero.
    case F_isnan: return T(isnan(a));
    case F_isinf: return T(isinf(a));
    case F_isfinite: return T(is_finite(a));
    case F_exp: return exp_of(a);
    case F_log: return log_of(a);
    case F_log2:
    case F_log10: return logarithm(function, a);
    case F_expm1:
    case F_sinh:
    case F_cosh: return from_exp(function, a);
    case F_log1p:
    case F_logaddexp:
    case F_asinh:
    case F_acosh:
    case F_atanh: return from_log1p(function, a, b);
    case F_asin:
    case F_acos:
    case F_atan:
    case F_atan2: return inverse_circular(function, a, b);
    case F_hypot: return hypot_of(a, b);
    case F_copysign: return with_sign(a, b);
    case F_signbit: return T(BITS_OF(a) < 0);
    case F_sqrt: return root(a);
    case F_rsqrt: return 1 / root(a);
    case F_sin:
    case F_cos:
    case F_tan: return circular(function, a);
    case F_tanh: return tanh_of(a);
    case F_erf: return erf_of(a);
    case F_sigmoid: return times_sigmoid(1, a);
    case F_silu: return times_sigmoid(a, a);
    case F_silu_mul: return times_sigmoid(a, a) * b;
    case F_sigmoid_mul: return times_sigmoid(1, a) * b;
    case F_add_relu: return larger(a + b, 0);
    case F_gelu: return gelu(a);
    case F_gelu_tanh: return gelu_tanh(a);
    case F_bias_gelu: return gelu(a + b);
    case F_bias_gelu_tanh: return gelu_tanh(a + b);
  }
  return a;
}
#endif

T apply(uint function, T a, T b, T c, bool is_unsigned) {
  switch (function) {
    case F_add: return a + b;
    case F_subtract: return a - b;
    case F_multiply: return a * b;
    case F_square: return a * a;
    case F_where: return a == 0 ? c : b;
    case F_equal: return T(a == b);
    case F_not_equal: return T(!(a == b));
    case F_less: return T(is_less(a, b, is_unsigned));
    case F_less_equal: return T(is_less(a, b, is_unsigned) || a == b);
    case F_greater: return T(is_less(b, a, is_unsigned));
    case F_greater_equal: return T(is_less(b, a, is_unsigned) || a == b);
    case F_logical_and: return T(!(a == 0 || b == 0));
    case F_logical_or: return T(!(a == 0 && b == 0));
    case F_logical_xor: return T((a == 0) != (b == 0));
    case F_logical_not: return T(a == 0);
  }
  return apply_own(function, a, b, c, is_unsigned);
}
