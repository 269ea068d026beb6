// Models in the cache that frit shares with huggingface_hub. A `name` is a hub name or a hub URL, as for `Model::load`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "frit/export.h"
#include "frit/progress.hpp"

namespace frit {

/// Downloads what `Model::load` needs, from the latest commit of the revision, which the name then stands for. Until it
/// has succeeded, the name stands for what it did before. Gives the GGUF file, or the model's folder.
FRIT_API std::filesystem::path pull_model(const std::string& name, const Progress& progress = {});

/// The files that hold a model's weights, downloaded if need be, or the one file that `source` names.
FRIT_API std::vector<std::filesystem::path> model_files(const std::string& source, const Progress& progress = {});

/// A GGUF model, or the other files of a commit, or a repository's unfinished downloads.
struct CachedModel {
  /// As `Model::load` and `remove_model` take it.
  std::string name;
  /// Empty for unfinished downloads.
  std::string commit;
  std::filesystem::path path;
  /// Models that share files each count them.
  int64_t bytes = 0;
};

FRIT_API std::vector<CachedModel> cached_models();

struct Removal {
  /// Files, links and whole folders.
  std::vector<std::filesystem::path> paths;
  int64_t bytes = 0;

  bool operator==(const Removal&) const = default;
};

/// Deletes a whole repository, or only the revision or the GGUF model that `name` gives, unless `confirm` returns
/// false. Files that other snapshots use are kept, and no link is followed. Returns whether it deleted.
FRIT_API bool remove_model(const std::string& name, const std::function<bool(const Removal&)>& confirm = {});

}  // namespace frit
