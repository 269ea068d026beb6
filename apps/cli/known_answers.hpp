// Problems whose answers are worked out on the host, in f64, for `frit devices --check`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frit/device.hpp"

namespace frit::cli {

/// What a device gave and what is right, as rows of `width` values.
struct Answers {
  std::vector<double> actual;
  std::vector<double> expected;
  int64_t width;

  /// The relative error, in the Euclidean norm, of the worst row. It is infinite if a result is NaN.
  double error() const;
};

struct Problem {
  std::string name;
  double tolerance;
  std::function<Answers(Device)> solve;
};

/// Those for which this build has the operators.
std::vector<Problem> known_problems();

}  // namespace frit::cli
