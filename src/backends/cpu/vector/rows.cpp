#include "cpu/vector/rows.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using kernels::Floats;

using kernels::kInfinity;

template <DType kDType>
void widen_from(Floats x, int64_t count, float* y) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Whole{i}.put(y, load_as<kDType>(x.data + 2 * i));
  for (; i < count; ++i) y[i] = x[i];
}

void widen_halves(Floats x, int64_t count, float* y) {
  if (x.dtype == DType::f16) {
    widen_from<DType::f16>(x, count, y);
  } else {
    widen_from<DType::bf16>(x, count, y);
  }
}

void narrow_to_halves(const float* x, int64_t count, Floats y) {
  auto* bits = reinterpret_cast<uint16_t*>(y.data);
  int64_t i = 0;
  if (y.dtype == DType::bf16) {
    for (; i < count; ++i) bits[i] = kernels::to_bf16(x[i]);  // The compiler vectorises this.
  }
#if FRIT_AVX2
  for (; i + kLanes <= count; i += kLanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(bits + i), _mm256_cvtps_ph(load(x + i).raw, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  for (; i < count; ++i) bits[i] = kernels::to_f16(x[i]);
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
    const Vector power = exp_of(kTag, at.get(x, -kInfinity) - splat(shift));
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

HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow_to_halves);

HWY_EXPORT(sum_row);
HWY_EXPORT(sum_squared_distances);
HWY_EXPORT(max_row);
HWY_EXPORT(exp_row);
HWY_EXPORT(affine_row);

void widen(kernels::Floats x, int64_t count, float* buffer) {
  if (x.dtype != DType::f32) return HWY_DYNAMIC_DISPATCH(widen_halves)(x, count, buffer);
  if (count > 0) std::memmove(buffer, x.data, count * sizeof(float));
}

const float* widened(kernels::Floats x, int64_t count, float* buffer) {
  if (x.dtype == DType::f32) return reinterpret_cast<const float*>(x.data);
  widen(x, count, buffer);
  return buffer;
}

void narrow(const float* x, int64_t count, kernels::Floats y) {
  if (y.dtype != DType::f32) return HWY_DYNAMIC_DISPATCH(narrow_to_halves)(x, count, y);
  if (count > 0 && static_cast<const void*>(x) != y.data) std::memcpy(y.data, x, count * sizeof(float));
}

void convert_row(kernels::Floats x, int64_t count, kernels::Floats y) {
  if (y.dtype == DType::f32) return widen(x, count, reinterpret_cast<float*>(y.data));
  constexpr int64_t kStretch = 512;
  float buffer[kStretch];
  for (int64_t first = 0; first < count; first += kStretch) {
    const int64_t length = std::min(kStretch, count - first);
    narrow(widened(x + first, length, buffer), length, y + first);
  }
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
