#pragma once

#include <zip.h>

#include <memory>

#include "core/fail.hpp"

namespace frit::io {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Opens the archive over the source that `make_source(error)` gives.
Zip open_zip(int flags, const auto& make_source) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> finish(&error, zip_error_fini);
  zip_source_t* source = make_source(&error);
  Zip archive(source != nullptr ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  fail(ErrorKind::value, "the zip archive is cut off or damaged: {}", zip_error_strerror(&error));
}

}  // namespace frit::io
