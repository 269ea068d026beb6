// Converting between element types.
#pragma once

#include <type_traits>

#include "frit/scalar.hpp"
#include "kernels/formats/element.hpp"

namespace frit::kernels {

// The element types that C++ has no arithmetic for, or whose every bit pattern it does not allow.
enum class Bool : uint8_t {};
enum class F16 : uint16_t {};
enum class Bf16 : uint16_t {};
enum class E4m3 : uint8_t {};
enum class E5m2 : uint8_t {};

template <class Element>
inline constexpr bool kIsFloat8 = std::is_same_v<Element, E4m3> || std::is_same_v<Element, E5m2>;

/// Calls `visit(Element{})` with the type that stores `dtype`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visit>
FRIT_ANYWHERE auto with_element(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit(Bool{});
    case DType::u8: return visit(uint8_t{});
    case DType::u16: return visit(uint16_t{});
    case DType::u32: return visit(uint32_t{});
    case DType::u64: return visit(uint64_t{});
    case DType::i8: return visit(int8_t{});
    case DType::i16: return visit(int16_t{});
    case DType::i32: return visit(int32_t{});
    case DType::i64: return visit(int64_t{});
    case DType::f16: return visit(F16{});
    case DType::bf16: return visit(Bf16{});
    case DType::f64: return visit(double{});
    case DType::f8_e4m3: return visit(E4m3{});
    case DType::f8_e5m2: return visit(E5m2{});
    default: return visit(float{});
  }
}

/// The unsigned integer of `kBytes` bytes.
template <size_t kBytes>
using Bits =
    std::conditional_t<kBytes == 1, uint8_t,
                       std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

/// The dtype that moves elements of `dtype` bit for bit.
constexpr DType bits_of(DType dtype) {
  const int bytes = info(dtype).bytes;
  return bytes == 1 ? DType::u8 : bytes == 2 ? DType::u16 : bytes == 4 ? DType::u32 : DType::u64;
}

/// Rounds to the f32 whose last bit is odd, so that rounding on to fewer bits gives what one rounding would.
FRIT_ANYWHERE float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const uint32_t towards_zero = same_bits<uint32_t>(nearest) - (fabs(double{nearest}) > fabs(value) ? 1 : 0);
  return same_bits<float>(towards_zero | 1U);
}

/// Between integers it wraps. From a real to an integer it truncates and saturates, and NaN gives 0.
template <class To, class From>
FRIT_ANYWHERE To convert(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<uint8_t>(x != Bool{}));
  } else if constexpr (std::is_same_v<From, F16>) {
    return convert<To>(from_f16(static_cast<uint16_t>(x)));
  } else if constexpr (std::is_same_v<From, Bf16>) {
    return convert<To>(from_bf16(static_cast<uint16_t>(x)));
  } else if constexpr (kIsFloat8<From>) {
    const auto bits = static_cast<uint8_t>(x);
    return convert<To>(std::is_same_v<From, E4m3> ? from_e4m3(bits) : from_e5m2(bits));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(x != 0);
  } else if constexpr (std::is_enum_v<To>) {
    const float near = sizeof(From) == 8 ? round_to_odd(static_cast<double>(x)) : static_cast<float>(x);
    if constexpr (kIsFloat8<To>) {
      return static_cast<To>(std::is_same_v<To, E4m3> ? to_e4m3(near) : to_e5m2(near));
    } else {
      return static_cast<To>(std::is_same_v<To, F16> ? to_f16(near) : to_bf16(near));
    }
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLeast = std::numeric_limits<To>::min();
    constexpr To kMost = std::numeric_limits<To>::max();
    if (x != x) return 0;  // NOLINT(misc-redundant-expression)
    return x <= static_cast<From>(kLeast) ? kLeast : x >= static_cast<From>(kMost) ? kMost : static_cast<To>(x);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): an i8 is a number
  }
}

template <class T>
FRIT_ANYWHERE T load_as(DType dtype, const std::byte* at) {
  return with_element(dtype, [at]<class Element>(Element) { return convert<T>(load<Element>(at)); });
}

template <class T>
FRIT_ANYWHERE void store_as(DType dtype, std::byte* at, T value) {
  with_element(dtype, [=]<class Element>(Element) { store(at, convert<Element>(value)); });
}

/// `number` as an element of `dtype`, in the low bytes.
inline uint64_t element_bits(Scalar number, DType dtype) {
  uint64_t bits = 0;
  auto* at = reinterpret_cast<std::byte*>(&bits);
  number.is_real() || is_float(dtype) ? store_as(dtype, at, number.real()) : store_as(dtype, at, number.integer());
  return bits;
}

}  // namespace frit::kernels
