// Operator packages: libraries that add operators to frit, or faster kernels for its own.
#pragma once

#include <filesystem>
#include <vector>

#include "frit/schema.hpp"

namespace frit {

/// It stays loaded until the process ends.
struct Package {
  struct Kernel {
    const Schema* schema;
    std::string backend;
    DTypeSet dtypes;
  };

  std::string vendor;
  std::filesystem::path path;
  std::vector<const Schema*> operators;
  std::vector<Kernel> kernels;
};

/// Loads a package, or each libfrit-ops-*.so of a folder or of its lib/. Loading one again changes nothing.
/// A package is native code, and is trusted as the program itself is.
FRIT_API std::vector<const Package*> load_packages(const std::filesystem::path& path);

/// Those of FRIT_OPS_PATH, then those that were loaded by a call.
FRIT_API std::vector<const Package*> packages();

}  // namespace frit
