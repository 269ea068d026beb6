// The formula of each elementwise function, for the CPU and for CUDA. `T` is a number or a vector of them.
// It is included inside a namespace that has the C library's functions for `T`, and `rsqrt` and `any_lane`.

using kernels::IndexOf;
using kernels::kIsReal;
using kernels::MaskOf;
using kernels::NumberOf;
using ops::Function;

template <class T>
FRIT_ANYWHERE T every_lane(auto value) {
  return T{} + static_cast<NumberOf<T>>(value);
}

template <class T>
FRIT_ANYWHERE MaskOf<T> is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class T>
FRIT_ANYWHERE MaskOf<T> is_negative(T x) {
  if constexpr (std::is_unsigned_v<NumberOf<T>>)
    return {};
  else
    return x < 0;
}

template <class T>
FRIT_ANYWHERE T magnitude(T x) {
  if constexpr (kIsReal<T>) return fabs(x);
  return x;
}

template <class T>
FRIT_ANYWHERE MaskOf<T> is_finite(T x) {
  return magnitude(x) <= std::numeric_limits<NumberOf<T>>::max();
}

template <class T>
FRIT_ANYWHERE T larger(T a, T b) {
  return is_nan(a) || a > b ? a : b;
}

template <class T>
FRIT_ANYWHERE T smaller(T a, T b) {
  return is_nan(a) || a < b ? a : b;
}

template <class T>
FRIT_ANYWHERE T times_sigmoid(T x, T argument) {
  const T power = exp(-fabs(argument));  // It cannot overflow.
  return (argument < 0 ? x * power : x) / (1 + power);
}

struct ExactMath {
  static FRIT_ANYWHERE auto reciprocal(auto x) { return 1 / x; }
  static FRIT_ANYWHERE auto power_of_e(auto x) { return exp(x); }
};

/// erfc(z) = t * exp(P(t) - z * z) with t = 2 / (2 + z). P is a least-squares fit on z in [0, 10], good to 5e-8.
template <class Math, class T>
FRIT_ANYWHERE T gelu_from_erfc(T x) {
  constexpr float kFit[] = {0.144914714F,   -0.680774979F, 1.15668542F,  -0.696284559F, -0.0801754267F,
                            0.00117183384F, 0.0346483426F, 0.386628324F, 0.998634467F,  -1.26544809F};
  const T t = Math::reciprocal(fabs(x) * 0.35355339F + 1);
  T fit = every_lane<T>(kFit[0]);
  for (int i = 1; i < 10; ++i) fit = fit * t + kFit[i];
  const T tail = 0.5F * t * Math::power_of_e(fit - 0.5F * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

template <class T>
FRIT_ANYWHERE T gelu(T x) {
  if constexpr (sizeof(NumberOf<T>) == 8) {
    return x * (erfc(x * -0.7071067811865476) / 2);
  } else {
    return gelu_from_erfc<ExactMath>(x);
  }
}

/// The tanh approximation is `x` times the sigmoid of this.
template <class T>
FRIT_ANYWHERE T gelu_logit(T x) {
  constexpr NumberOf<T> kLinear = 1.5957691216057308;  // twice the root of 2 / pi
  constexpr NumberOf<T> kCubic = 1.5957691216057308 * 0.044715;
  return x * (x * x * kCubic + kLinear);
}

template <class T>
FRIT_ANYWHERE T gelu_tanh(T x) {
  return times_sigmoid(x, gelu_logit(x));
}

/// `fmod`, which takes a step for each bit of the quotient, is needed only when that is too large to be exact.
template <class T>
FRIT_ANYWHERE T truncated_remainder(T a, T b) {
  constexpr NumberOf<T> kExact = 1 / std::numeric_limits<NumberOf<T>>::epsilon();
  const T quotient = trunc(a / b);
  const T rest = fma(-quotient, b, a);
  if (any_lane(is_nan(rest) || fabs(quotient) >= kExact)) return fmod(a, b);
  // The division may have rounded up to a whole number.
  return copysign(rest != 0 && (rest < 0) != (a < 0) ? fabs(b) - fabs(rest) : rest, a);
}

template <class T>
FRIT_ANYWHERE T real_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest == 0 ? copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
FRIT_ANYWHERE T real_floor_divide(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T truncated = (a - rest) / b;
  const T near = rest != 0 && (rest < 0) != (b < 0) ? truncated - 1 : truncated;
  const T quotient = near - floor(near) > 0.5F ? floor(near) + 1 : floor(near);
  return b == 0 ? a / b : quotient == 0 ? copysign(quotient, a / b) : quotient;
}

template <class T>
FRIT_ANYWHERE T log_add_exp(T a, T b) {
  return larger(a, b) + log1p(exp(a == b ? T{} : -fabs(a - b)));  // Equal infinities have no difference.
}

/// The functions that are written alike for integers and reals. Those left over are the identity.
template <Function kFunction, class T>
FRIT_ANYWHERE T order_function(T a, T b, T c) {
  switch (kFunction) {
    case Function::minimum: return smaller(a, b);
    case Function::maximum: return larger(a, b);
    case Function::relu: return larger(a, T{});
    case Function::clip: return smaller(larger(a, b), c);
    case Function::where: return a != 0 ? b : c;
    case Function::sign: return a > 0 ? every_lane<T>(1) : is_negative(a) ? every_lane<T>(-1) : magnitude(a);
    default: return a;
  }
}

template <Function kFunction, class T>
FRIT_ANYWHERE T real_function(T a, T b, T c) {
  switch (kFunction) {
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::divide: return a / b;
    case Function::floor_divide: return real_floor_divide(a, b);
    case Function::remainder: return real_remainder(a, b);
    case Function::pow: return pow(a, b);
    case Function::abs: return fabs(a);
    case Function::negative: return -a;
    case Function::square: return a * a;
    case Function::round: return rint(a);
    case Function::floor: return floor(a);
    case Function::ceil: return ceil(a);
    case Function::trunc: return trunc(a);
    case Function::exp: return exp(a);
    case Function::log: return log(a);
    case Function::log1p: return log1p(a);
    case Function::sqrt: return sqrt(a);
    case Function::rsqrt: return rsqrt(a);
    case Function::sin: return sin(a);
    case Function::cos: return cos(a);
    case Function::tan: return tan(a);
    case Function::tanh: return tanh(a);
    case Function::erf: return erf(a);
    case Function::expm1: return expm1(a);
    case Function::log2: return log2(a);
    case Function::log10: return log10(a);
    case Function::asin: return asin(a);
    case Function::acos: return acos(a);
    case Function::atan: return atan(a);
    case Function::sinh: return sinh(a);
    case Function::cosh: return cosh(a);
    case Function::asinh: return asinh(a);
    case Function::acosh: return acosh(a);
    case Function::atanh: return atanh(a);
    case Function::atan2: return atan2(a, b);
    case Function::hypot: return hypot(a, b);
    case Function::copysign: return copysign(a, b);
    case Function::logaddexp: return log_add_exp(a, b);
    case Function::reciprocal: return 1 / a;
    case Function::sigmoid: return times_sigmoid(every_lane<T>(1), a);
    case Function::silu: return times_sigmoid(a, a);
    case Function::silu_mul: return times_sigmoid(a, a) * b;
    case Function::sigmoid_mul: return times_sigmoid(every_lane<T>(1), a) * b;
    case Function::add_relu: return larger(a + b, T{});
    case Function::gelu: return gelu(a);
    case Function::gelu_tanh: return gelu_tanh(a);
    case Function::bias_gelu: return gelu(a + b);
    case Function::bias_gelu_tanh: return gelu_tanh(a + b);
    default: return order_function<kFunction>(a, b, c);
  }
}

/// Arithmetic in this type wraps, where in `T` it would be undefined.
template <class T>
using Wrapping = kernels::Bits<sizeof(T) < 4 ? 4 : sizeof(T)>;

template <class T>
struct Division {
  T quotient;
  T rest;
};

template <class T>
FRIT_ANYWHERE Division<T> divide_down(T a, T b) {
  if (b == 0) return {0, 0};
  if (std::is_signed_v<T> && b == T(-1)) return {T(0 - Wrapping<T>(a)), 0};
  const T rest = a % b;
  const bool rounded_up = rest != 0 && is_negative(rest) != is_negative(b);
  return {T(a / b - rounded_up), T(rounded_up ? rest + b : rest)};
}

template <class T>
FRIT_ANYWHERE T integer_power(T base, T exponent) {
  if (is_negative(exponent)) return base == T(-1) && exponent % 2 != 0 ? base : T(base == 1 || base == T(-1));
  Wrapping<T> power = 1;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number
  for (auto factor = Wrapping<T>(base); exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) power *= factor;
  }
  return T(power);
}

template <Function kFunction, class T>
FRIT_ANYWHERE T integer_function(T a, T b, T c) {
  using U = Wrapping<T>;
  constexpr U kWidth = 8 * sizeof(U);
  switch (kFunction) {
    case Function::add: return T(U(a) + U(b));
    case Function::subtract: return T(U(a) - U(b));
    case Function::multiply: return T(U(a) * U(b));
    case Function::floor_divide: return divide_down(a, b).quotient;
    case Function::remainder: return divide_down(a, b).rest;
    case Function::pow: return integer_power(a, b);
    case Function::abs: return is_negative(a) ? T(0 - U(a)) : a;
    case Function::negative: return T(0 - U(a));
    case Function::square: return T(U(a) * U(a));
    case Function::bitwise_and: return T(a & b);
    case Function::bitwise_or: return T(a | b);
    case Function::bitwise_xor: return T(a ^ b);
    case Function::bitwise_invert: return T(~a);
    case Function::bitwise_left_shift: return U(b) < kWidth ? T(U(a) << U(b)) : T{};
    case Function::bitwise_right_shift: return U(b) < kWidth ? T(a >> U(b)) : T(0 - U(is_negative(a)));
    default: return order_function<kFunction>(a, b, c);
  }
}

template <class T>
FRIT_ANYWHERE bool has_sign_bit(T x) {
  if constexpr (kIsReal<T>) return copysign(T{1}, x) < 0;
  return is_negative(x);
}

template <Function kFunction, class T>
FRIT_ANYWHERE bool predicate(T a, T b) {
  switch (kFunction) {
    case Function::equal: return a == b;
    case Function::not_equal: return a != b;
    case Function::less: return a < b;
    case Function::less_equal: return a <= b;
    case Function::greater: return a > b;
    case Function::greater_equal: return a >= b;
    case Function::logical_and: return (a != 0) & (b != 0);
    case Function::logical_or: return (a != 0) | (b != 0);
    case Function::logical_xor: return (a != 0) != (b != 0);
    case Function::logical_not: return a == 0;
    case Function::isnan: return is_nan(a);
    case Function::isinf: return magnitude(a) > std::numeric_limits<T>::max();
    case Function::isfinite: return is_finite(a);
    case Function::signbit: return has_sign_bit(a);
    default: return false;
  }
}

template <Function kFunction>
inline constexpr bool kIsPredicate = ops::kFunctions[static_cast<int>(kFunction)].is_predicate;

template <Function kFunction>
inline constexpr int kArityOf = ops::kFunctions[static_cast<int>(kFunction)].arity;

template <Function kFunction, class T>
inline constexpr bool kIsDefinedFor = kIsReal<T> ? ops::kFunctions[static_cast<int>(kFunction)].of_reals
                                                 : ops::kFunctions[static_cast<int>(kFunction)].of_integers;

/// Predicates and integer functions take only single numbers.
template <Function kFunction, class T>
FRIT_ANYWHERE auto apply(T a, T b, T c) {
  if constexpr (kIsPredicate<kFunction>) {
    return predicate<kFunction>(a, b);
  } else if constexpr (kIsReal<T>) {
    return real_function<kFunction>(a, b, c);
  } else {
    return integer_function<kFunction>(a, b, c);
  }
}
