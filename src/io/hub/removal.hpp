#pragma once

#include <functional>
#include <optional>
#include <string>

#include "frit/hub.hpp"
#include "io/hub/names.hpp"

namespace frit::io {

struct RemovalRequest {
  std::string repository;
  /// Without one, every revision.
  std::optional<std::string> revision;
  /// Picks among a snapshot's files. If it is empty, whole snapshots go.
  std::function<FileNames(const FileNames&)> pick;
};

/// As `remove_model`.
bool remove_from_cache(const RemovalRequest& request, const std::function<bool(const Removal&)>& confirm);

}  // namespace frit::io
