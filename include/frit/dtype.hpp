#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "frit/dtype_table.hpp"
#include "frit/export.h"

namespace frit {

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name(DType dtype) { return info(dtype).name; }
constexpr bool is_block(DType dtype) { return info(dtype).kind == DTypeKind::block; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == DTypeKind::real; }
constexpr bool is_float8(DType dtype) { return is_float(dtype) && info(dtype).bytes == 1; }
constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == DTypeKind::unsigned_integer; }
constexpr bool is_integer(DType dtype) { return is_unsigned(dtype) || info(dtype).kind == DTypeKind::signed_integer; }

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
  using enum DType;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if constexpr (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

}  // namespace frit
