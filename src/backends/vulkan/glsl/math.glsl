// The C library's functions, for f32 or f64. GLSL has none of them for f64, and its own for f32 may be wrong from the
// eleventh bit. These need no fused multiply-add, but the compiler must not reorder their arithmetic.
#ifdef LANE_F64
#define Real double
#define Bits int64_t
#define BITS_OF doubleBitsToInt64
#define REAL_OF int64BitsToDouble
#define BY_WIDTH(narrow, wide) wide
#else
#define Real float
#define Bits int
#define BITS_OF floatBitsToInt
#define REAL_OF intBitsToFloat
#define BY_WIDTH(narrow, wide) narrow
#endif

/// Where the result is rounded to 16 bits, the device's own `exp` and division are good enough.
#ifndef ROUGH
#define ROUGH false
#endif

const int kFraction = BY_WIDTH(23, 52);
const int kBias = BY_WIDTH(127, 1023);
const Bits kSignBit = Bits(1) << BY_WIDTH(31, 63);
const Bits kInfinityBits = Bits(2 * kBias + 1) << kFraction;
#define REAL_INFINITY REAL_OF(kInfinityBits)
#define REAL_NAN REAL_OF(~kSignBit)
/// The first part has few enough bits that its multiples are exact.
const Real kLn2High = BY_WIDTH(0.693145751953125, 0.69314718036912381649lf);
const Real kLn2Low = BY_WIDTH(1.42860682030941723e-6, 1.90821492927058770002e-10lf);

bool is_finite(Real x) { return (BITS_OF(x) & kInfinityBits) != kInfinityBits; }
Real negated(Real x) { return REAL_OF(BITS_OF(x) ^ kSignBit); }
/// Merging the bits would be simpler, but lavapipe compiles that wrongly for f64 on AVX-512.
Real with_sign(Real size, Real sign) { return (BITS_OF(size) ^ BITS_OF(sign)) < 0 ? negated(size) : size; }
Real power_of_two(int exponent) { return REAL_OF(Bits(exponent + kBias) << kFraction); }
Real larger(Real a, Real b) { return isnan(a) || a > b ? a : b; }
Real smaller(Real a, Real b) { return isnan(a) || a < b ? a : b; }

Real divide(Real a, Real b) {
  const Real rough = a / b;
  if (kSoftware || BY_WIDTH(false, true)) return rough;
  const Real refined = fma(fma(-rough, b, a), 1 / b, rough);
  return is_finite(refined) && rough != 0 ? refined : rough;
}

Real root(Real x) {
  const Real rough = sqrt(x);
  if (kSoftware || BY_WIDTH(false, true)) return rough;
  const Real refined = fma(fma(-rough, rough, x), 0.5 / rough, rough);
  return is_finite(refined) ? refined : rough;
}

/// `exp(r) - 1`, for `r` within half of log(2).
Real small_expm1(Real r) {
  Real series = 0, term = 1 / BY_WIDTH(5040.0, 6227020800.0lf);
  [[unroll]] for (int k = BY_WIDTH(7, 13); k >= 2; term *= k, --k) series = fma(series, r, term);
  return fma(r * r, series, r);
}

/// `exp(high + low)`
Real exp_of(Real high, Real low) {
  const Real limit = BY_WIDTH(110, 760);
  const Real x = clamp(high, -limit, limit);
  const Real k = roundEven(x * Real(1.4426950408889634lf));
  const Real power = 1 + small_expm1((x - k * kLn2High) + ((x == high ? low : 0) - k * kLn2Low));
  return isnan(high) ? high : power * power_of_two(int(k) >> 1) * power_of_two(int(k) - (int(k) >> 1));
}

Real exp_of(Real x) { return BY_WIDTH(ROUGH, false) ? exp(float(x)) : exp_of(x, 0); }

/// The upper half of the digits, whose products are exact.
Real upper_half(Real x) { return REAL_OF(BITS_OF(x) & ~((Bits(1) << BY_WIDTH(12, 27)) - 1)); }

/// What rounding took from `product`, which is near `a * b`.
Real lost_in_product(Real a, Real b, Real product) {
  const Real a1 = upper_half(a), b1 = upper_half(b);
  return (((a1 * b1 - product) + a1 * (b - b1)) + (a - a1) * b1) + (a - a1) * (b - b1);
}

Real lost_in_sum(Real a, Real b) {
  const Real from_b = (a + b) - a;
  return (a - ((a + b) - from_b)) + (b - from_b);
}

/// The logarithm, and in `low` what its rounding lost.
Real log_of(Real x, out Real low) {
  low = 0;
  if (!(x > 0) || isinf(x)) return x == 0 ? -REAL_INFINITY : x < 0 ? REAL_NAN : x;
  const int lift = x < power_of_two(1 - kBias) ? kFraction : 0;
  const Bits bits = BITS_OF(x * power_of_two(lift));
  const Bits exponent = (bits - BITS_OF(Real(0.70710678))) >> kFraction;
  const Real f = REAL_OF(bits - (exponent << kFraction)) - 1;
  const Real s = f / (f + 2);
  const Real s_low = ((f - s * (f + 2)) - lost_in_product(s, f + 2, s * (f + 2)) - s * lost_in_sum(2, f)) / (f + 2);
  Real series = 0;  // of 2 * atanh(s), past its first term
  [[unroll]] for (int k = BY_WIDTH(5, 12); k >= 1; --k) series = (series + Real(2) / (2 * k + 1)) * (s * s);
  const Real k = int(exponent) - lift;
  const Real head = k * kLn2High + 2 * s;
  const Real tail = lost_in_sum(k * kLn2High, 2 * s) + (k * kLn2Low + (s * series + 2 * s_low * (1 + s * s)));
  low = lost_in_sum(head, tail);
  return head + tail;
}

Real log_of(Real x) {
  Real low;
  return log_of(x, low);
}

Real log1p_of(Real x) {
  const Real sum = 1 + x;
  return sum == 1 ? x : sum > 0 && is_finite(sum) ? log_of(sum) + lost_in_sum(1, x) / sum : log_of(sum);
}

/// The logarithm times `factor + factor_low`, rounded once, so that a power of the base gives a whole number.
Real scaled_log(Real x, Real factor, Real factor_low) {
  Real low;
  const Real high = log_of(x, low), product = high * factor;
  return is_finite(high) ? product + (lost_in_product(high, factor, product) + (high * factor_low + low * factor)) : high;
}

Real pow_of(Real x, Real y) {
  if (y == 0 || x == 1 || (x == -1 && isinf(y))) return 1;
  const bool whole = trunc(y) == y;
  if (x < 0 && !whole && is_finite(x)) return REAL_NAN;
  Real low;
  const Real high = log_of(abs(x), low);
  const Real size = exp_of(y * high, y * low + lost_in_product(y, high, y * high));
  const Real kept = high == 0 && !isnan(y) ? 1 : size;
  return whole && trunc(y / 2) != y / 2 ? with_sign(kept, x) : kept;
}

/// The binary digits of 2 / pi, after 64 zeros.
const uint kTwoOverPi[41] = {0x00000000u, 0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu, 0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu, 0xE88235F5u, 0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu, 0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu, 0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du, 0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u, 0xFC7B6BABu, 0xF0CFBC20u};

/// Splits a finite size into quarter turns and an angle within an eighth of a turn (Payne and Hanek).
Real reduce_angle(Real size, out uint quarters) {
  quarters = 0;
  if (size < 0.785) return size;
  const int kWords = BY_WIDTH(3, 6);
  const uvec2 digits = unpackUint2x32(uint64_t(BITS_OF(size) & (Bits(1) << kFraction) - 1 | Bits(1) << kFraction));
  // Earlier digits of 2 / pi only make whole turns.
  const int first = int(BITS_OF(size) >> kFraction) - kBias - kFraction + 62;
  uint turns[kWords];
  uint64_t carry = 0;
  uint64_t from_upper = 0;
  [[unroll]] for (int i = kWords - 1; i >= 0; --i) {
    const uint window = uint(packUint2x32(uvec2(kTwoOverPi[first / 32 + i + 1], kTwoOverPi[first / 32 + i])) << first % 32 >> 32);
    const uint64_t lower = uint64_t(window) * digits.x;
    const uint64_t sum = carry + uint(lower) + from_upper;
    turns[i] = uint(sum);
    carry = (sum >> 32) + (lower >> 32);
    from_upper = uint64_t(window) * digits.y;
  }
  const bool before = (turns[0] >> 29 & 1) != 0;
  quarters = (turns[0] >> 30) + uint(before);
  Real fraction = 0;
  [[unroll]] for (int i = kWords - 1; i >= 0; --i) {
    fraction = fraction / 4294967296.0 + Real((before ? ~turns[i] : turns[i]) & (i == 0 ? 0x3FFFFFFFu : ~0u));
  }
  return (before ? -fraction : fraction) * Real(1.5707963267948966lf / 1073741824.0lf);
}

/// Taylor's series of cos(x) if `odd` is 0, and of sin(x) / x if it is 1, for `x` within an eighth of a turn.
Real wave(Real x, int odd) {
  Real series = 1;
  [[unroll]] for (int k = BY_WIDTH(4, 8); k >= 1; --k) series = fma(series, x * x * (Real(-1) / ((2 * k + odd) * (2 * k + odd - 1))), Real(1));
  return series;
}

void turn_by(Real angle, uint quarters, out Real cosine, out Real sine) {
  const Real c = wave(angle, 0), s = angle * wave(angle, 1);
  const Real sign = (quarters & 2) != 0 ? -1 : 1;
  cosine = sign * ((quarters & 1) != 0 ? -s : c);
  sine = sign * ((quarters & 1) != 0 ? c : s);
}

void sincos_of(Real x, out Real cosine, out Real sine) {
  uint quarters = 0;
  const Real angle = is_finite(x) ? reduce_angle(abs(x), quarters) : REAL_NAN;
  turn_by(angle, quarters, cosine, sine);
  if (BITS_OF(x) < 0) sine = negated(sine);
}

Real atan2_of(Real y, Real x) {
  const Real kPi = Real(3.141592653589793lf);
  const Real most = max(abs(x), abs(y)), least = min(abs(x), abs(y));
  const Real scale = most > 4 ? 0.25 : 1;  // GLSL does not define division by the largest numbers.
  const Real slope = least == 0 ? 0 : least == most ? 1 : divide(least * scale, most * scale);
  const bool is_steep = slope > 0.41421356;
  const Real t = is_steep ? divide(slope - 1, slope + 1) : slope;
  Real series = 0;  // of atan(t) / t, past its first term
  [[unroll]] for (int k = BY_WIDTH(9, 21); k >= 1; --k) series = (series + Real(1) / (2 * k + 1)) * -(t * t);
  Real angle = (is_steep ? kPi / 4 : 0) + fma(t, series, t);
  if (abs(y) > abs(x)) angle = kPi / 2 - angle;
  if (BITS_OF(x) < 0) angle = kPi - angle;
  return isnan(x) || isnan(y) ? REAL_NAN : with_sign(angle, y);
}

Real hypot_of(Real a, Real b) {
  const int kSafe = BY_WIDTH(50, 400), kShift = BY_WIDTH(90, 700);
  const Real most = max(abs(a), abs(b));
  const int shift = most > power_of_two(kSafe) ? -kShift : most < power_of_two(-kSafe) ? kShift : 0;
  const Real p = a * power_of_two(shift), q = b * power_of_two(shift);
  return isinf(a) || isinf(b) ? REAL_INFINITY : root(p * p + q * q) * power_of_two(-shift);
}

Real tanh_of(Real x) {
  const Real twice = -2 * abs(x);
  const Real m = twice > -0.34 ? small_expm1(twice) : exp_of(twice) - 1;
  return with_sign(m / (m + 2), x);
}

/// For a size of at most 2. Every term of this series is positive.
Real small_erf(Real x) {
  Real series = 1;
  for (int k = BY_WIDTH(12, 34); k >= 1; --k) series = 1 + series * (2 * x * x) / (2 * k + 1);
  return Real(1.1283791670955126lf) * x * series * exp_of(-x * x, -lost_in_product(x, x, x * x));
}

/// For an argument that is not negative.
Real erfc_of(Real z) {
#ifdef LANE_F64
  if (z < 2) return 1 - small_erf(z);
  Real fraction = z;  // Laplace's continued fraction
  for (int k = 60; k >= 1; --k) fraction = z + 0.5 * k / fraction;
  return 0.5641895835477563lf * exp_of(-z * z, -lost_in_product(z, z, z * z)) / fraction;
#else
  // The fit of functions.inl, and one of lower degree that is within 1e-4.
  const float kFit[10] = {0.144914714, -0.680774979, 1.15668542, -0.696284559, -0.0801754267, 0.00117183384, 0.0346483426, 0.386628324, 0.998634467, -1.26544809};
  const float kRoughFit[6] = {0.23054667, -0.71473446, 0.48114906, 0.2506846, 1.0189981, -1.2666359};
  const float t = 1 / fma(z, 0.5, 1);
  float fit = ROUGH ? kRoughFit[0] : kFit[0];
  [[unroll]] for (int i = 1; i < (ROUGH ? 6 : 10); ++i) fit = fma(fit, t, ROUGH ? kRoughFit[min(i, 5)] : kFit[i]);
  return t * exp(fma(-z, z, fit));
#endif
}

Real erf_of(Real x) { return abs(x) < BY_WIDTH(1, 2) ? small_erf(x) : with_sign(1 - erfc_of(abs(x)), x); }

/// Exact: long division of the digits, a few bits at a time.
Real fmod_of(Real a, Real b) {
  if (!is_finite(a) || isnan(b) || b == 0) return REAL_NAN;
  if (abs(a) < abs(b)) return a;
  const Bits bits[2] = {BITS_OF(a) & ~kSignBit, BITS_OF(b) & ~kSignBit};
  const ivec2 exponents = max(ivec2(bits[0] >> kFraction, bits[1] >> kFraction), 1);
  const int64_t divisor = bits[1] - (Bits(exponents.y - 1) << kFraction);
  int64_t rest = bits[0] - (Bits(exponents.x - 1) << kFraction);
  for (int left = exponents.x - exponents.y; left >= 0; left -= BY_WIDTH(39, 10)) {
    rest <<= min(left, BY_WIDTH(39, 10));
    rest -= quotient(rest, divisor) * divisor;
  }
  return with_sign(Real(rest) * power_of_two(-kFraction) * power_of_two(exponents.y - kBias), a);
}
