// The process's generator, from which every random operator that is given no seed draws one.
#pragma once

#include <cstdint>

#include "frit/export.h"

namespace frit {

/// Makes the draws from here on repeatable. Until it is called they differ in every process. A forked child gets a
/// sequence of its own, which is repeatable if its parent's is.
FRIT_API void seed(int64_t value);

/// The generator's next seed, which is never negative. Any thread may call it.
FRIT_API int64_t draw_seed();

}  // namespace frit
