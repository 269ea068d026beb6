#pragma once

#include "frit/scalar.hpp"

namespace frit {

/// Refuses a number that `dtype` would wrap or truncate.
FRIT_API void require_fit(Scalar number, DType dtype);

}  // namespace frit
