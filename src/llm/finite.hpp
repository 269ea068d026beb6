#pragma once

#include <cmath>

#include "frit/ops/reduction.hpp"

namespace frit::llm {

/// Whether it has no NaN and no infinity. This waits for the device.
inline bool is_finite(const Tensor& values) {
  return values.elements() == 0 ||
         (std::isfinite(min(values).to_vector<float>()[0]) && std::isfinite(max(values).to_vector<float>()[0]));
}

}  // namespace frit::llm
