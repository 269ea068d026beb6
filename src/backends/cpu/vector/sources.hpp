#pragma once

#include "kernels/array/sources.hpp"

namespace frit::cpu {

/// Fills `values` with `count` groups of a source, from group `first` on.
void fill_groups(const kernels::AnySource& source, int64_t first, int64_t count, void* values);

}  // namespace frit::cpu
