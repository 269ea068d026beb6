// The hub's etag for a file is a hash of it: SHA-256 for one in Git LFS, and otherwise Git's own id of the blob.
#pragma once

#include <string>

#include "io/file.hpp"

namespace frit::io {

/// False for the etags of a mirror that makes up its own, and for any in a build without downloads.
bool is_checkable(std::string_view etag);

/// Reads the whole file. `etag` must be checkable.
bool has_etag(const File& file, std::string_view etag, const Progress& progress, const std::string& task);

}  // namespace frit::io
