#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "frit/export.h"

namespace frit {

/// Element types, then the block formats as GGUF defines them. The numbers are those of `frit_dtype` in C.
// clang-format off
enum class DType : uint8_t {
  boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64,
  q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q3_k, q4_k, q5_k, q6_k,
};
// clang-format on

struct DTypeInfo {
  std::string_view name;
  int bytes;   ///< of one element, or of one block
  int values;  ///< in one block; 1 for an element type
};

inline constexpr std::array<DTypeInfo, 23> kDTypes{{
    {"bool", 1, 1},    {"u8", 1, 1},       {"u16", 2, 1},      {"u32", 4, 1},      {"u64", 8, 1},      {"i8", 1, 1},
    {"i16", 2, 1},     {"i32", 4, 1},      {"i64", 8, 1},      {"f16", 2, 1},      {"bf16", 2, 1},     {"f32", 4, 1},
    {"f64", 8, 1},     {"q4_0", 18, 32},   {"q4_1", 20, 32},   {"q5_0", 22, 32},   {"q5_1", 24, 32},   {"q8_0", 34, 32},
    {"q2_k", 84, 256}, {"q3_k", 110, 256}, {"q4_k", 144, 256}, {"q5_k", 176, 256}, {"q6_k", 210, 256},
}};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr bool is_block(DType dtype) { return dtype > DType::f64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::u8 && dtype <= DType::i64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }

/// The element type in which two meet: the array API standard's, and NumPy's where the standard is silent.
FRIT_API DType result_type(DType a, DType b);

/// The dtype called `text`, such as "bf16" or "Q4_K".
FRIT_API DType parse_dtype(std::string_view text);

class FRIT_API DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= uint64_t{1} << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<int>(dtype) & 1) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  bool operator==(const DTypeSet&) const = default;
  /// "f16, bf16 or f32"
  std::string str() const;

 private:
  uint64_t bits_ = 0;
};

/// The dtype of a C++ element type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  constexpr int kWidthRank = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8) + kWidthRank);
}

}  // namespace frit
