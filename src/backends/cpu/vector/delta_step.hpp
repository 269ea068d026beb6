// One token of the gated delta rule for one head, compiled for each instruction set.
#pragma once

#include "kernels/recurrent.hpp"

namespace frit::cpu {

/// [value_dim, key_dim]
struct StateRows {
  float* data;
  int64_t stride;
};

struct DeltaStep {
  /// These two are normalised.
  const float* q;
  const float* k;
  const float* v;
  /// The step works out their overlap.
  kernels::DeltaFactors factors;
  /// They may be the same.
  StateRows from;
  StateRows to;
  int64_t key_dim;
  int64_t value_dim;
  float* y;
};

void delta_step(const DeltaStep& step);

}  // namespace frit::cpu
