// Lets one formula serve a number, as a CUDA thread holds it, and a vector of numbers, as the CPU does.
#pragma once

#include "kernels/formats/number.hpp"

namespace frit::kernels {

template <class T>
struct LaneTraits {
  using Number = T;
  using Index = std::make_signed_t<Bits<sizeof(T)>>;
};

template <class T>
requires(!std::is_arithmetic_v<T>) struct LaneTraits<T> {
  using Number = std::remove_cvref_t<decltype(T{}[0])>;
  using Index = decltype(T{} < T{});  // NOLINT(misc-redundant-expression)
};

/// What each lane of `T` holds.
template <class T>
using NumberOf = typename LaneTraits<T>::Number;
/// A signed integer of the same width, in each lane.
template <class T>
using IndexOf = typename LaneTraits<T>::Index;
/// What comparing gives. Combine these with `&&`, `||` and `!`, and choose by them with `?:`.
template <class T>
using MaskOf = decltype(T{} < T{});  // NOLINT(misc-redundant-expression)

template <class T>
inline constexpr bool kIsReal = std::is_floating_point_v<NumberOf<T>>;

}  // namespace frit::kernels
