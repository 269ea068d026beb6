// Reading, writing and converting single elements, in the same way on the host and in CUDA kernels.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "args/dtypes.hpp"
#include "core/runtime/fault.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define FRIT_ANYWHERE __host__ __device__ __forceinline__
#else
#define FRIT_ANYWHERE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define FRIT_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define FRIT_UNROLL
#else
#define FRIT_UNROLL _Pragma("GCC unroll 16")
#endif

namespace frit::kernels {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class To, class From>
FRIT_ANYWHERE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// An aligned access. On the host it may alias anything; on the device, memcpy would go byte by byte.
template <class T>
FRIT_ANYWHERE T load(const std::byte* at) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(at);
#else
  T value;
  memcpy(&value, at, sizeof value);
  return value;
#endif
}

template <class T>
FRIT_ANYWHERE void store(std::byte* at, T value) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<T*>(at) = value;
#else
  memcpy(at, &value, sizeof value);
#endif
}

FRIT_ANYWHERE float from_f16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(bits));
#else
  const uint32_t rest = bits & 0x7FFFU;
  const float size = rest >= 0x7C00  ? same_bits<float>(rest << 13 | 0x7F800000U)
                     : rest < 0x0400 ? static_cast<float>(rest) * 0x1p-24F
                                     : same_bits<float>((rest << 13) + ((127U - 15U) << 23));
  return (bits & 0x8000U) != 0 ? -size : size;
#endif
}

FRIT_ANYWHERE uint16_t to_f16(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t sign = same_bits<uint32_t>(value) >> 16 & 0x8000U;
  const float size = std::fabs(value);
  const auto bits = same_bits<uint32_t>(size);
  if (size != size) return sign | 0x7E00U;
  if (size >= 65520.0F) return sign | 0x7C00U;
  // The last place of 0.5 is that of a subnormal f16, so this addition does the rounding.
  if (size < 0x1p-14F) return sign | (same_bits<uint32_t>(size + 0.5F) & 0x7FFU);
  return sign | (bits - ((127U - 15U) << 23) + 0xFFFU + (bits >> 13 & 1U)) >> 13;
#endif
}

FRIT_ANYWHERE float from_bf16(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

FRIT_ANYWHERE uint16_t to_bf16(float value) {
#ifdef __CUDA_ARCH__
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
  const auto bits = same_bits<uint32_t>(value);
  return value != value ? bits >> 16 | 0x40U : (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
#endif
}

inline constexpr float kLargestE4m3 = 448;
/// The bits of an e4m3, moved to the places of an f16's, make a number that is this many times smaller.
inline constexpr float kE4m3OverF16 = 256;

FRIT_ANYWHERE float from_e4m3(uint8_t bits) {
  const uint32_t size = bits & 0x7FU;
  return from_f16((bits & 0x80U) << 8 | (size == 0x7F ? 0x7E00U : size << 7)) * kE4m3OverF16;
}

FRIT_ANYWHERE float from_e5m2(uint8_t bits) { return from_f16(bits << 8); }

/// Rounds to the nearest float of 8 bits, or to the even one. Whatever is too large gets the code `beyond`.
template <int kFractionBits>
FRIT_ANYWHERE uint8_t to_float8(float value, uint32_t beyond) {
  constexpr uint32_t kBias = (64U >> kFractionBits) - 1;
  constexpr int kDropped = 23 - kFractionBits;
  constexpr uint32_t kLeastNormal = (128 - kBias) << 23;
  const uint32_t size = same_bits<uint32_t>(value) & 0x7FFFFFFFU;
  // The last place of the second term is that of a subnormal, so this addition does the rounding.
  const float lifted = same_bits<float>(size) + same_bits<float>(kLeastNormal + (kDropped << 23));
  const uint32_t normal =
      (size - ((127 - kBias) << 23) + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1U)) >> kDropped;
  const uint32_t code = size < kLeastNormal ? same_bits<uint32_t>(lifted) & 0xFFU : normal < beyond ? normal : beyond;
  return (same_bits<uint32_t>(value) >> 24 & 0x80U) | (size > 0x7F800000U ? 0x7FU : code);
}

/// It has no infinity, and saturates.
FRIT_ANYWHERE uint8_t to_e4m3(float value) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return pair;
#else
  return to_float8<3>(value, 0x7E);
#endif
}

FRIT_ANYWHERE uint8_t to_e5m2(float value) { return to_float8<2>(value, 0x7C); }

/// Whether its quants come from `kCodebooks`.
constexpr bool has_codebook(DType dtype) {
  using enum DType;
  return DTypeSet{iq3_s, iq3_xxs, iq2_s, iq2_xs, iq2_xxs, iq1_s, iq1_m}.contains(dtype);
}

/// Whether it is a block format of integers, which meet inputs that are rounded to 8 bits.
constexpr bool has_quants(DType dtype) { return is_block(dtype) && dtype != DType::fp8_128; }

FRIT_ANYWHERE int float_bytes(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

/// `dtype` is f32, f16, bf16 or bool.
FRIT_ANYWHERE float load_float(DType dtype, const std::byte* at) {
  if (dtype == DType::f32) return load<float>(at);
  if (dtype == DType::boolean) return load<uint8_t>(at) != 0 ? 1.0F : 0.0F;
  return dtype == DType::f16 ? from_f16(load<uint16_t>(at)) : from_bf16(load<uint16_t>(at));
}

FRIT_ANYWHERE void store_float(DType dtype, std::byte* at, float value) {
  if (dtype == DType::f32) return store(at, value);

  store(at, dtype == DType::f16 ? to_f16(value) : to_bf16(value));
}

/// A dense run of f32, f16 or bf16. It is false when the tensor is absent.
struct Floats {
  std::byte* data = nullptr;
  DType dtype = DType::f32;

  FRIT_ANYWHERE explicit operator bool() const { return data != nullptr; }
  FRIT_ANYWHERE Floats operator+(int64_t count) const { return {data + count * float_bytes(dtype), dtype}; }
  FRIT_ANYWHERE float operator[](int64_t i) const { return load_float(dtype, (*this + i).data); }
  FRIT_ANYWHERE void set(int64_t i, float value) const { store_float(dtype, (*this + i).data, value); }
};

/// A matrix of floats with dense rows.
struct Rows {
  Floats first;
  int64_t stride = 0;

  FRIT_ANYWHERE explicit operator bool() const { return first.data != nullptr; }
  FRIT_ANYWHERE Floats operator[](int64_t row) const { return first + row * stride; }
};

/// A dense run of i32 or i64.
struct Indices {
  const std::byte* data = nullptr;
  bool wide = false;

  FRIT_ANYWHERE explicit operator bool() const { return data != nullptr; }
  FRIT_ANYWHERE int64_t operator[](int64_t i) const {
    return wide ? load<int64_t>(data + 8 * i) : load<int32_t>(data + 4 * i);
  }
};

/// A stream's error word, and the bits of it that name the operator.
struct Faults {
  int64_t* word = nullptr;
  int64_t tag = 0;

  /// An earlier fault may be the cause of this one, so it stays.
  FRIT_ANYWHERE void report(Fault fault, int64_t value) const {
#ifdef __CUDA_ARCH__
    volatile int64_t& shared_word = *word;
    if (shared_word == 0) shared_word = fault_word(fault, tag, value);
#else
    int64_t none = 0;
    __atomic_compare_exchange_n(word, &none, fault_word(fault, tag, value), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
  }

  /// Whether `index` is in [0, count). If not, it reports `fault`.
  FRIT_ANYWHERE bool check(int64_t index, int64_t count, Fault fault) const {
    if (index >= 0 && index < count) return true;
    report(fault, index);
    return false;
  }
};

}  // namespace frit::kernels
