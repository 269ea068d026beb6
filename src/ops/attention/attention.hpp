#pragma once

#include <cmath>

#include "args/attention.hpp"
#include "core/dispatch/check.hpp"

namespace frit::ops {

double attention_scale(const auto& op) {
  return op.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(op.q.size(-1), 1))));
}

/// Checks a paged cache and its addressing against `x` [sequences, tokens, ...].
void check_paging(const Check& check, const Tensor& x, const Tensor& cache, const Tensor& page_table,
                  const Tensor& positions, const Tensor& starts = {});

}  // namespace frit::ops
