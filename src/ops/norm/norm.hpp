#pragma once

#include "core/dispatch/check.hpp"

namespace frit::ops {

/// The arguments that every operator with a norm in it has.
void check_norm(const Check& check, const Tensor& x, const Tensor& weight, double eps);

}  // namespace frit::ops
