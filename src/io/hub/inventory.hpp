// What the cache holds, whichever tool put it there.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "io/file.hpp"
#include "io/hub/names.hpp"

namespace frit::io {

struct Snapshot {
  fs::path folder;
  FileNames files;
  /// The files under refs/ that name this commit, each with the branch or tag that it stands for.
  std::map<fs::path, std::string> references;

  std::string commit() const { return folder.filename().string(); }
};

/// The folder of "owner/name" in the cache.
fs::path repository_folder(const std::string& repository);
/// Each as "owner/name".
FileNames cached_repositories();
std::vector<Snapshot> snapshots_in(const fs::path& repository_folder);

/// What is directly in `folder`, in order. Nothing if it cannot be read.
std::vector<fs::path> children_of(const fs::path& folder);
/// All but the folders under `folder`, relative to it. Links are listed, and not followed.
FileNames files_under(const fs::path& folder);
std::string first_word(const fs::path& file);

/// Where frit keeps references to the other commits of a branch that files were taken from.
fs::path extra_references(const std::string& revision);

/// Runs `body`, and words the file system's errors.
template <class Body>
auto in_cache(const Body& body) {
  try {
    return body();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {} in the cache: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace frit::io
