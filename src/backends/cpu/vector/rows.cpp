#include "cpu/vector/rows.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/rows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using shared::Floats;
using shared::Function;
using shared::kInfinity;

const char* target_name() { return FRIT_AVX2 ? "AVX2" : "portable"; }

template <DType kDType>
void widen_from(Floats x, int64_t count, float* y) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Whole{i}.put(y, load_as<kDType>(x.data + 2 * i));
  for (; i < count; ++i) y[i] = x[i];
}

void widen_halves(Floats x, int64_t count, float* y) {
  x.dtype == DType::f16 ? widen_from<DType::f16>(x, count, y) : widen_from<DType::bf16>(x, count, y);
}

void narrow_to_halves(const float* x, int64_t count, Floats y) {
  auto* bits = reinterpret_cast<uint16_t*>(y.data);
  int64_t i = 0;
  if (y.dtype == DType::bf16) {
    for (; i < count; ++i) bits[i] = shared::to_bf16(x[i]);  // The compiler vectorises this.
  }
#if FRIT_AVX2
  for (; i + kLanes <= count; i += kLanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(bits + i), _mm256_cvtps_ph(load(x + i).raw, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  for (; i < count; ++i) bits[i] = shared::to_f16(x[i]);
}

HWY_INLINE Vector exp(Vector x) {
  constexpr float kLimit = 104;  // Highway's exp is defined up to here, and is infinite by then.
  const Vector power = hn::Exp(kTag, hn::Min(hn::Max(x, splat(-kLimit - 1)), splat(kLimit)));
  return hn::IfThenElse(hn::IsNaN(x), x, power);
}

HWY_INLINE Vector times_sigmoid(Vector x, Vector argument) { return x / (splat(1) + exp(hn::Neg(argument))); }

HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::IsNaN(a), a > b), a, b); }

HWY_INLINE Vector gelu(Vector x) {
  // erfc(z) = t * exp(P(t) - z * z) with t = 2 / (2 + z). P is a least-squares fit on z in [0, 10], good to 5e-8.
  constexpr float kFit[] = {0.144914714F,   -0.680774979F, 1.15668542F,  -0.696284559F, -0.0801754267F,
                            0.00117183384F, 0.0346483426F, 0.386628324F, 0.998634467F,  -1.26544809F};
  const Vector t = splat(2) / hn::MulAdd(hn::Abs(x), splat(0.70710678F), splat(2));
  Vector fit = splat(0);
  for (const float coefficient : kFit) fit = hn::MulAdd(fit, t, splat(coefficient));
  const Vector tail = splat(0.5F) * t * exp(hn::NegMulAdd(splat(0.5F) * x, x, fit));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  return times_sigmoid(x, x * hn::MulAdd(x * x, splat(shared::kGeluCubic), splat(shared::kGeluLinear)));
}

template <Function kFunction>
HWY_INLINE Vector apply(Vector a, Vector b, Vector c) {
  switch (kFunction) {
    case Function::exp: return exp(a);
    case Function::rsqrt: return splat(1) / hn::Sqrt(a);
    case Function::sigmoid: return times_sigmoid(splat(1), a);
    case Function::gelu: return gelu(a);
    case Function::gelu_tanh: return gelu_tanh(a);
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::divide: return a / b;
    case Function::maximum: return maximum(a, b);
    case Function::less: return hn::IfThenElseZero(a < b, splat(1));
    case Function::silu_mul: return times_sigmoid(a, a) * b;
    case Function::add_relu: return maximum(a + b, splat(0));
    case Function::bias_gelu: return gelu(a + b);
    case Function::bias_gelu_tanh: return gelu_tanh(a + b);
    case Function::where: return hn::IfThenElse(a == splat(0), c, b);
    default: return a;
  }
}

/// These come from the C library, which is right over the whole range.
template <Function kFunction>
HWY_INLINE float apply_scalar(float a, float b) {
  switch (kFunction) {
    case Function::tanh: return std::tanh(a);
    case Function::erf: return std::erf(a);
    case Function::sin: return std::sin(a);
    case Function::cos: return std::cos(a);
    default: return std::pow(a, b);
  }
}

template <Function kFunction>
void map_with(const float* const* inputs, int64_t count, float* y) {
  constexpr int kArity = shared::arity(kFunction);
  const float* a = inputs[0];
  const float* b = inputs[kArity > 1 ? 1 : 0];
  const float* c = inputs[kArity - 1];
  using enum Function;
  if constexpr (kFunction == tanh || kFunction == erf || kFunction == sin || kFunction == cos || kFunction == pow) {
    for (int64_t i = 0; i < count; ++i) y[i] = apply_scalar<kFunction>(a[i], b[i]);
  } else {
    for_each_vector(0, count, [&](auto at) HWY_ATTR { at.put(y, apply<kFunction>(at.get(a), at.get(b), at.get(c))); });
  }
}

template <int... kAll>
void map_by_number(int number, const float* const* inputs, int64_t count, float* y,
                   std::integer_sequence<int, kAll...> /*all*/) {
  static constexpr std::array kTable{&map_with<static_cast<Function>(kAll)>...};
  kTable[number](inputs, count, y);
}

void map_row(Function function, const float* const* inputs, int64_t count, float* y) {
  map_by_number(static_cast<int>(function), inputs, count, y, std::make_integer_sequence<int, shared::kFunctions>());
}

/// Sums `term(place)` in short stretches, and those in f64, so that the error does not grow with the length.
template <class Term>
HWY_INLINE float sum_terms(int64_t count, const Term& term) {
  constexpr int64_t kStretch = 32 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kStretch) {
    Vector sum = splat(0);
    for_each_vector(first, std::min(count, first + kStretch), [&](auto at) HWY_ATTR { sum = sum + term(at); });
    total += sum_lanes(sum);
  }
  return static_cast<float>(total);
}

float sum_row(const float* x, int64_t count) {
  return sum_terms(count, [&](auto at) HWY_ATTR { return at.get(x); });
}

float sum_squared_distances(const float* x, int64_t count, float centre) {
  return sum_terms(count, [&](auto at) HWY_ATTR {
    const Vector distance = at.get(x, centre) - splat(centre);
    return distance * distance;
  });
}

float exp_row(float* x, int64_t count, float shift) {
  return sum_terms(count, [&](auto at) HWY_ATTR {
    const Vector power = exp(at.get(x, -kInfinity) - splat(shift));
    at.put(x, power);
    return power;
  });
}

float max_row(const float* x, int64_t count) {
  Vector top = splat(-kInfinity);
  auto nan = hn::IsNaN(top);
  for_each_vector(0, count, [&](auto at) HWY_ATTR {
    const Vector v = at.get(x, -kInfinity);
    top = hn::Max(top, v);
    nan = hn::Or(nan, hn::IsNaN(v));
  });
  return hn::AllFalse(kTag, nan) ? hn::GetLane(hn::MaxOfLanes(kTag, top)) : std::numeric_limits<float>::quiet_NaN();
}

void affine_row(const float* x, int64_t count, float centre, float scale, const float* weight, const float* bias,
                float* y) {
  for_each_vector(0, count, [&](auto at) HWY_ATTR {
    Vector v = (at.get(x) - splat(centre)) * splat(scale);
    if (weight != nullptr) v = v * at.get(weight);
    at.put(y, bias != nullptr ? v + at.get(bias) : v);
  });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(target_name);
HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow_to_halves);
HWY_EXPORT(map_row);
HWY_EXPORT(sum_row);
HWY_EXPORT(sum_squared_distances);
HWY_EXPORT(max_row);
HWY_EXPORT(exp_row);
HWY_EXPORT(affine_row);

std::string choose_vector_target() {
  const std::string wanted = lower_case(environment("FRIT_CPU"));
  require(wanted.empty() || wanted == "portable", "FRIT_CPU is '{}', expected 'portable' or nothing", wanted);
  if (!wanted.empty()) hwy::DisableTargets(~int64_t{HWY_STATIC_TARGET});
  return HWY_DYNAMIC_DISPATCH(target_name)();
}

void widen(shared::Floats x, int64_t count, float* buffer) {
  if (x.dtype != DType::f32) return HWY_DYNAMIC_DISPATCH(widen_halves)(x, count, buffer);
  if (count > 0) std::memcpy(buffer, x.data, count * sizeof(float));
}

const float* widened(shared::Floats x, int64_t count, float* buffer) {
  if (x.dtype == DType::f32) return reinterpret_cast<const float*>(x.data);
  widen(x, count, buffer);
  return buffer;
}

void narrow(const float* x, int64_t count, shared::Floats y) {
  if (y.dtype != DType::f32) return HWY_DYNAMIC_DISPATCH(narrow_to_halves)(x, count, y);
  if (count > 0 && static_cast<const void*>(x) != y.data) std::memcpy(y.data, x, count * sizeof(float));
}

void convert_row(shared::Floats x, int64_t count, shared::Floats y) {
  constexpr int64_t kStretch = 512;
  float buffer[kStretch];
  for (int64_t first = 0; first < count; first += kStretch) {
    const int64_t length = std::min(kStretch, count - first);
    narrow(widened(x + first, length, buffer), length, y + first);
  }
}

void map_row(shared::Function function, const float* const* inputs, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(map_row)(function, inputs, count, y);
}

float sum_row(const float* x, int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_row)(x, count); }

float sum_squared_distances(const float* x, int64_t count, float centre) {
  return HWY_DYNAMIC_DISPATCH(sum_squared_distances)(x, count, centre);
}

float max_row(const float* x, int64_t count) { return HWY_DYNAMIC_DISPATCH(max_row)(x, count); }

float exp_row(float* x, int64_t count, float shift) { return HWY_DYNAMIC_DISPATCH(exp_row)(x, count, shift); }

void affine_row(const float* x, int64_t count, float centre, float scale, const float* weight, const float* bias,
                float* y) {
  HWY_DYNAMIC_DISPATCH(affine_row)(x, count, centre, scale, weight, bias, y);
}

}  // namespace frit::cpu
#endif
