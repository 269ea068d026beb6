#pragma once

#include "frit/ops/elementwise.hpp"
#include "frit/ops/reduction.hpp"

namespace frit::llm {

/// Whether it has no NaN and no infinity. This waits for the device.
inline bool is_finite(const Tensor& values) { return all(isfinite(values)).to_vector<uint8_t>()[0] != 0; }

}  // namespace frit::llm
