#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace frit::cli {

struct Timing {
  double median_seconds = 0;
  /// From the quickest round to the slowest, as a share of the median.
  double spread = 0;
};

/// Times `body` for `rounds` rounds, after one that is not counted. `prepare` runs before each, outside the timing.
inline Timing measure(
    int rounds, const std::function<void()>& body, const std::function<void()>& prepare = [] {}) {
  std::vector<double> seconds;
  for (int round = -1; round < rounds; ++round) {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    body();
    if (round >= 0) seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  const double median = (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2;
  return {median, (seconds.back() - seconds.front()) / median};
}

}  // namespace frit::cli
