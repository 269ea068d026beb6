#include "io/hub/inventory.hpp"

#include <algorithm>
#include <fstream>

#include "io/hub/settings.hpp"

namespace frit::io {
namespace {

constexpr std::string_view kModelFolderPrefix = "models--";
constexpr std::string_view kExtraPrefix = "frit@";

/// The branch or tag that a path under refs/ stands for.
std::string revision_of(const fs::path& reference) {
  const std::string folder = reference.parent_path().string();
  if (folder == extra_references("main")) return "main";
  return folder.starts_with(kExtraPrefix) ? folder.substr(kExtraPrefix.size()) : reference.string();
}

}  // namespace

fs::path extra_references(const std::string& revision) {
  return revision == "main" ? "frit" : std::string(kExtraPrefix) + revision;
}

fs::path repository_folder(const std::string& repository) {
  return hub_cache_root() /
         std::string(repository).replace(repository.find('/'), 1, "--").insert(0, kModelFolderPrefix);
}

FileNames cached_repositories() {
  FileNames repositories;
  for (const fs::path& folder : children_of(hub_cache_root())) {
    std::string name = folder.filename().string();
    const size_t dashes = name.find("--", kModelFolderPrefix.size());
    if (!name.starts_with(kModelFolderPrefix) || dashes == std::string::npos) continue;
    name.replace(dashes, 2, "/").erase(0, kModelFolderPrefix.size());
    if (is_repository_name(name)) repositories.insert(name);
  }
  return repositories;
}

std::vector<Snapshot> snapshots_in(const fs::path& repository_folder) {
  const fs::path refs = repository_folder / "refs";
  std::map<std::string, std::map<fs::path, std::string>> references;
  for (const std::string& file : files_under(refs))
    references[first_word(refs / file)][refs / file] = revision_of(file);
  std::vector<Snapshot> snapshots;
  for (const fs::path& folder : children_of(repository_folder / "snapshots")) {
    if (fs::is_directory(folder)) snapshots.push_back({folder, files_under(folder), references[folder.filename()]});
  }
  return snapshots;
}

std::vector<fs::path> children_of(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> children(fs::directory_iterator(folder, ignored), fs::directory_iterator{});
  std::sort(children.begin(), children.end());
  return children;
}

FileNames files_under(const fs::path& folder) {
  FileNames names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->is_symlink() || !entry->is_directory()) names.insert(entry->path().lexically_relative(folder).string());
  }
  return names;
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace frit::io
