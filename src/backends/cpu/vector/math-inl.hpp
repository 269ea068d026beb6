// The shared formulas on vectors. The compiler's vector types have the operators, and this file adds the functions.
// Highway includes this once for each target.
#if defined(FRIT_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_CPU_MATH_INL
#undef FRIT_CPU_MATH_INL
#else
#define FRIT_CPU_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include "args/functions.hpp"
#include "cpu/vector/lanes-inl.hpp"
#include "kernels/array/lane.hpp"

#undef FRIT_LIBMVEC
#if FRIT_AVX2 && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235
#define FRIT_LIBMVEC 1
#else
#define FRIT_LIBMVEC 0
#endif

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using F32s = Lanes<float>;
using F64s = Lanes<double>;

template <class V>
concept RealLanes = std::is_same_v<V, F32s> || std::is_same_v<V, F64s>;

// The compiler turns these loops into single instructions, where the target has one.
#define FRIT_BY_LANE(name)                                                                    \
  using std::name;                                                                            \
  template <RealLanes V>                                                                      \
  HWY_INLINE V name(V x, std::same_as<V> auto... others) {                                    \
    for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = std::name(x[i], others[i]...); \
    return x;                                                                                 \
  }

FRIT_BY_LANE(fabs)
FRIT_BY_LANE(copysign)
FRIT_BY_LANE(fma)
FRIT_BY_LANE(fmod)
FRIT_BY_LANE(sqrt)
FRIT_BY_LANE(rint)
FRIT_BY_LANE(floor)
FRIT_BY_LANE(ceil)
FRIT_BY_LANE(trunc)
// This one stays a call for each lane: glibc's vector form is not exact at the powers of 10.
FRIT_BY_LANE(log10)

#undef FRIT_FROM_LIBRARY
#if FRIT_LIBMVEC
// glibc's vector functions, under the names that the x86-64 vector ABI gives them. They are within 4 ulp.
#define FRIT_FROM_LIBRARY(name, signature, ...)                       \
  using std::name;                                                    \
  template <class V>                                                  \
  using name##_function = V(__VA_ARGS__);                             \
  name##_function<F32s> name asm("_ZGVdN8" #signature "_" #name "f"); \
  name##_function<F64s> name asm("_ZGVdN4" #signature "_" #name);
#else
#define FRIT_FROM_LIBRARY(name, ...) FRIT_BY_LANE(name)
#endif

FRIT_FROM_LIBRARY(log, v, V)
FRIT_FROM_LIBRARY(log1p, v, V)
FRIT_FROM_LIBRARY(sin, v, V)
FRIT_FROM_LIBRARY(cos, v, V)
FRIT_FROM_LIBRARY(tan, v, V)
FRIT_FROM_LIBRARY(tanh, v, V)
FRIT_FROM_LIBRARY(erf, v, V)
FRIT_FROM_LIBRARY(erfc, v, V)
FRIT_FROM_LIBRARY(expm1, v, V)
FRIT_FROM_LIBRARY(log2, v, V)
FRIT_FROM_LIBRARY(asin, v, V)
FRIT_FROM_LIBRARY(acos, v, V)
FRIT_FROM_LIBRARY(atan, v, V)
FRIT_FROM_LIBRARY(sinh, v, V)
FRIT_FROM_LIBRARY(cosh, v, V)
FRIT_FROM_LIBRARY(asinh, v, V)
FRIT_FROM_LIBRARY(acosh, v, V)
FRIT_FROM_LIBRARY(atanh, v, V)
FRIT_FROM_LIBRARY(pow, vv, V, V)
FRIT_FROM_LIBRARY(atan2, vv, V, V)
FRIT_FROM_LIBRARY(hypot, vv, V, V)

/// Highway's, as glibc's leaves its vector path for a result that underflows, and softmax has many.
template <class Tag, class V = hn::Vec<Tag>>
HWY_INLINE V exp_of(Tag tag, V x) {
  constexpr float kLimit = 104;  // Highway's exp is defined up to here, and is infinite by then.
  const V power = hn::Exp(tag, hn::Min(hn::Max(x, hn::Set(tag, -kLimit - 1)), hn::Set(tag, kLimit)));
  return hn::IfThenElse(hn::IsNaN(x), x, power);
}

#if FRIT_LIBMVEC
using std::exp;
F64s exp(F64s x) asm("_ZGVdN4v_exp");
HWY_INLINE F32s exp(F32s x) { return exp_of(kTag, Vector{x}).raw; }
#else
FRIT_BY_LANE(exp)
#endif

template <class V>
HWY_INLINE V rsqrt(V x) {
  return 1 / sqrt(x);
}

template <class Mask>
HWY_INLINE bool any_lane(Mask mask) {
  const auto words = __builtin_bit_cast(Lanes<uint64_t>, mask);
  uint64_t any = 0;
  for (int i = 0; i < kLanesOf<uint64_t>; ++i) any |= words[i];
  return any != 0;
}

#include "kernels/array/functions.inl"

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
