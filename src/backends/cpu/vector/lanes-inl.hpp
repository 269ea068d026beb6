// Loads and stores of whole and partial vectors. Highway includes this once for each target.
#if defined(FRIT_CPU_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_CPU_LANES_INL
#undef FRIT_CPU_LANES_INL
#else
#define FRIT_CPU_LANES_INL
#endif

#include <hwy/highway.h>

#include "kernels/formats/element.hpp"

#undef FRIT_AVX2
#define FRIT_AVX2 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#undef FRIT_AVX512
#define FRIT_AVX512 (HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3_DL)

// An output is either apart from an input or the very same run, so no step of a loop depends on another.
#ifdef __clang__
#define FRIT_INDEPENDENT_STEPS
#else
#define FRIT_INDEPENDENT_STEPS _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector load(const float* x) { return hn::LoadU(kTag, x); }
HWY_INLINE float sum_lanes(Vector v) { return hn::GetLane(hn::SumOfLanes(kTag, v)); }

inline constexpr int kRegisterBytes = FRIT_AVX512 ? 64 : FRIT_AVX2 ? 32 : 16;

/// A register's worth of any number type, with the compiler's own operators. Highway 1.0 lacks several for integers.
template <class T>
inline constexpr int kLanesOf = kRegisterBytes / sizeof(T);
template <class T>
struct LanesType {
  typedef T Type __attribute__((vector_size(kRegisterBytes)));
};
template <class T>
using Lanes = typename LanesType<T>::Type;

template <class T>
HWY_INLINE Lanes<T> load_lanes(const T* x) {
  Lanes<T> lanes;
  std::memcpy(&lanes, x, sizeof lanes);
  return lanes;
}

/// The lanes from `count` on repeat the first, which cannot send a function down a slower path.
template <class T>
HWY_INLINE Lanes<T> load_some_lanes(const T* x, int64_t count) {
  T values[kLanesOf<T>];
  for (int i = 0; i < kLanesOf<T>; ++i) values[i] = x[i < count ? i : 0];
  return load_lanes(values);
}

template <class T>
HWY_INLINE void store_lanes(T* y, Lanes<T> lanes) {
  std::memcpy(y, &lanes, sizeof lanes);
}

/// One vector's worth of a 16- or 32-bit float type.
template <DType kDType>
HWY_INLINE Vector load_as(const std::byte* x) {
  if constexpr (kDType == DType::f32) {
    return load(reinterpret_cast<const float*>(x));
  } else if constexpr (kDType == DType::bf16) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, Tag>(), reinterpret_cast<const uint16_t*>(x));
    return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<uint32_t, Tag>(), bits)));
  } else {
#if FRIT_AVX2
    return Vector{_mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x)))};
#elif HWY_ARCH_ARM_A64
    return Vector{vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(reinterpret_cast<const uint16_t*>(x))))};
#else
    // Highway's own conversion does not keep infinities on every target.
    float values[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) values[i] = kernels::load_float(kDType, x + 2 * i);
    return load(values);
#endif
  }
}

/// A place in a run, where a whole vector fits.
struct Whole {
  int64_t at;

  HWY_INLINE Vector get(const float* x, float /*padding*/ = 0) const { return load(x + at); }
  HWY_INLINE void put(float* y, Vector v) const { hn::StoreU(v, kTag, y + at); }
};

/// The end of a run, where only `count` lanes do.
struct Tail {
  int64_t at;
  int64_t count;

  HWY_INLINE Vector get(const float* x, float padding = 0) const {
    float values[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) values[i] = i < count ? x[at + i] : padding;
    return load(values);
  }
  HWY_INLINE void put(float* y, Vector v) const {
    float values[kLanes];
    hn::StoreU(v, kTag, values);
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) y[at + i] = values[i];
    }
  }
};

template <class Body>
HWY_INLINE void for_each_vector(int64_t first, int64_t last, const Body& body) {
  int64_t at = first;
  for (; at + kLanes <= last; at += kLanes) body(Whole{at});
  if (at < last) body(Tail{at, last - at});
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
