#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "frit/device.hpp"

namespace frit::cli {

struct Timing {
  double median_seconds = 0;
  /// From the quickest round to the slowest, as a share of the median.
  double spread = 0;
};

/// Under Vulkan, a GPU lowers its clocks while a shader compiles, and takes this long to raise them again.
inline double warm_up_seconds(Device device) { return device.id().starts_with("vulkan") ? 0.4 : 0; }

/// Times `body` for `rounds` rounds, after one and then `warm_up` seconds of them that are not counted.
/// `prepare` runs before each, outside the timing.
inline Timing measure(
    int rounds, double warm_up, const std::function<void()>& body, const std::function<void()>& prepare = [] {}) {
  const auto time_round = [&] {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    body();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time_round();
  while (warm_up > 0) warm_up -= time_round();
  std::vector<double> seconds(rounds);
  std::generate(seconds.begin(), seconds.end(), time_round);
  std::sort(seconds.begin(), seconds.end());
  const double median = (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2;
  return {median, (seconds.back() - seconds.front()) / median};
}

}  // namespace frit::cli
