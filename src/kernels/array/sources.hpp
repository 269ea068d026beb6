// Operators that make each element from its index. A source fills 16 bytes' worth of `Lane` at a time: group `g` is
// the elements from `g * kGroup` on. A kernel resolves a random source's seed before it calls it.
#pragma once

#include <variant>

#include "core/dispatch/plan_builder.hpp"
#include "kernels/array/random.hpp"

namespace frit::kernels {

template <class T>
struct Source {
  using Lane = T;
  static constexpr int kGroup = 16 / sizeof(T);
};

/// `start + i * step`, but for element `last`, which is `stop`.
template <class T>
struct Counting : Source<T> {
  T start;
  T step;
  int64_t last = -1;
  T stop = 0;

  FRIT_ANYWHERE void operator()(int64_t group, T* values) const {
    for (int k = 0; k < Counting::kGroup; ++k) {
      const int64_t i = group * Counting::kGroup + k;
      if constexpr (std::is_integral_v<T>) {
        values[k] = start + static_cast<T>(i) * step;
      } else {
        // The product is rounded on its own, as in NumPy: -1 + 5 * 0.2 should be 0.
        values[k] = i == last ? stop : start + std::fma(static_cast<T>(i), step, T{});
      }
    }
  }
};

template <class T>
struct Uniform : Source<T> {
  Seed seed;
  T low;
  T range;
  T top;  ///< the largest value allowed

  FRIT_ANYWHERE void operator()(int64_t group, T* values) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    const Philox random(seed.value, group, 0);
    FRIT_UNROLL
    for (int k = 0; k < Uniform::kGroup; ++k) {
      const auto steps =
          static_cast<std::make_signed_t<Bits<sizeof(T)>>>(random.part<T>(k) >> (8 * sizeof(T) - kDigits));
      const T value = std::fma(T(steps) * (std::numeric_limits<T>::epsilon() / 2), range, low);
      values[k] = value < top ? value : top;
    }
  }
};

template <class T>
struct Normal : Source<T> {
  Seed seed;
  T mean;
  T deviation;

  FRIT_ANYWHERE void operator()(int64_t group, T* values) const {
    const Philox random(seed.value, group, 0);
    FRIT_UNROLL
    for (int k = 0; k < Normal::kGroup; k += 2) {
      T pair[2];
      normal_pair(random.part<T>(k), random.part<T>(k + 1), pair);
      values[k] = std::fma(pair[0], deviation, mean);
      values[k + 1] = std::fma(pair[1], deviation, mean);
    }
  }
};

using AnySource =
    std::variant<Counting<double>, Counting<uint64_t>, Uniform<float>, Uniform<double>, Normal<float>, Normal<double>>;

struct SourceCall {
  /// With its seed, if it is random.
  AnySource bind(const Run& run) const;

  AnySource source;
  std::optional<int64_t> seed{};
};

/// `y` is a dense vector.
using SourcePlanner = void (*)(const SourceCall& call, const Tensor& y, PlanBuilder& plan);

struct SourceRegistration {
  SourceRegistration(KernelTable& table, SourcePlanner planner);
};

}  // namespace frit::kernels
