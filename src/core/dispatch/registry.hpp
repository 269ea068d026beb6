// The one table of operators: frit's own, merged with those of the loaded packages.
#pragma once

#include "core/runtime/backend.hpp"

namespace frit {

/// Sorted by name. The generator writes it.
std::span<const Schema* const> built_in_operators();
/// Null if frit has no such operator. It loads no package, so a backend may call it as it registers its kernels.
FRIT_API const Schema* find_built_in(std::string_view name);

/// Null if no package has one.
const KernelEntry* find_package_kernel(const Schema& schema, std::string_view backend);

}  // namespace frit
