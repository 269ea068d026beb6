#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "frit/export.h"

namespace frit {

inline constexpr int kMaxRank = 8;

/// Up to eight 64-bit numbers: extents, strides or axes. It never allocates.
class FRIT_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values);

  int rank() const { return rank_; }
  /// A negative index counts from the end.
  int64_t operator[](int index) const { return values_[index < 0 ? index + rank_ : index]; }
  int64_t& operator[](int index) { return values_[index < 0 ? index + rank_ : index]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  void push_back(int64_t value) { insert(rank_, value); }
  void insert(int index, int64_t value);
  /// A copy that has `value` at `index`.
  Shape with(int index, int64_t value) const;
  /// A copy that lacks the entry at `index`.
  Shape without(int index) const;
  /// The product of the extents. A negative extent or an overflow is an error.
  int64_t elements() const;
  /// "[2, 3]"
  std::string str() const;

  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

}  // namespace frit
