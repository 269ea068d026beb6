// A value of any element type, held without loss. Casts and creation go through it.
#pragma once

#include "frit/scalar.hpp"
#include "shared/element.hpp"

namespace frit::shared {

struct Number {
  double real = 0;      ///< rounded, for a large integer
  int64_t integer = 0;  ///< a u64 keeps its bits
  bool is_real = false;
};

inline Number to_number(Scalar scalar) { return {scalar.real(), scalar.integer(), scalar.is_real()}; }
FRIT_ANYWHERE Number real_number(double value) { return {value, 0, true}; }

template <class T>
FRIT_ANYWHERE Number integer_number(T value) {
  return {static_cast<double>(value), static_cast<int64_t>(value), false};
}

FRIT_ANYWHERE Number load_number(DType dtype, const std::byte* at) {
  switch (dtype) {
    case DType::boolean: return integer_number(load<uint8_t>(at) != 0);
    case DType::u8: return integer_number(load<uint8_t>(at));
    case DType::u16: return integer_number(load<uint16_t>(at));
    case DType::u32: return integer_number(load<uint32_t>(at));
    case DType::u64: return integer_number(load<uint64_t>(at));
    case DType::i8: return integer_number(load<int8_t>(at));
    case DType::i16: return integer_number(load<int16_t>(at));
    case DType::i32: return integer_number(load<int32_t>(at));
    case DType::i64: return integer_number(load<int64_t>(at));
    case DType::f64: return real_number(load<double>(at));
    default: return real_number(load_float(dtype, at));
  }
}

/// An integer wraps. A real truncates and saturates, and NaN gives 0.
template <class T>
FRIT_ANYWHERE T to_integer(Number value) {
  constexpr T kLeast = std::numeric_limits<T>::min();
  constexpr T kMost = std::numeric_limits<T>::max();
  if (!value.is_real) return static_cast<T>(value.integer);
  if (value.real != value.real) return 0;
  if (value.real <= static_cast<double>(kLeast)) return kLeast;
  return value.real >= static_cast<double>(kMost) ? kMost : static_cast<T>(value.real);
}

/// Rounds to the f32 whose last bit is odd, so that rounding on to 16 bits gives what one rounding would.
FRIT_ANYWHERE float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const uint32_t towards_zero = same_bits<uint32_t>(nearest) - (fabs(double{nearest}) > fabs(value) ? 1 : 0);
  return same_bits<float>(towards_zero | 1U);
}

FRIT_ANYWHERE void store_number(DType dtype, std::byte* at, Number value) {
  switch (dtype) {
    case DType::boolean: return store<uint8_t>(at, value.real != 0 ? 1 : 0);
    case DType::u8: return store(at, to_integer<uint8_t>(value));
    case DType::u16: return store(at, to_integer<uint16_t>(value));
    case DType::u32: return store(at, to_integer<uint32_t>(value));
    case DType::u64: return store(at, to_integer<uint64_t>(value));
    case DType::i8: return store(at, to_integer<int8_t>(value));
    case DType::i16: return store(at, to_integer<int16_t>(value));
    case DType::i32: return store(at, to_integer<int32_t>(value));
    case DType::i64: return store(at, to_integer<int64_t>(value));
    case DType::f64: return store(at, value.real);
    case DType::f32: return store(at, static_cast<float>(value.real));
    default: return store_float(dtype, at, round_to_odd(value.real));
  }
}

/// Moves one element of 1, 2, 4 or 8 bytes, bit for bit.
FRIT_ANYWHERE void move_element(int bytes, std::byte* to, const std::byte* from) {
  if (bytes == 1) return store(to, load<uint8_t>(from));
  if (bytes == 2) return store(to, load<uint16_t>(from));
  if (bytes == 4) return store(to, load<uint32_t>(from));
  store(to, load<uint64_t>(from));
}

}  // namespace frit::shared
