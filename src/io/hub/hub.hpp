#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/hub/address.hpp"
#include "io/hub/cache.hpp"
#include "io/hub/client.hpp"

namespace frit::io {

/// A model on the Hugging Face hub, through the cache that the hub's own tools keep. A file that is cached is used
/// without asking the hub, and all files come from one commit.
class HubRepository {
 public:
  HubRepository(const HubAddress& address, const Progress& progress);

  /// Where the file is, after downloading it if need be. None if the repository has no such file.
  std::optional<fs::path> fetch(const std::string& file);
  /// As `fetch`, but with no network a cached model is taken to lack a file of which the cache knows nothing.
  std::optional<fs::path> fetch_optional(const std::string& file);

  FileNames cached_files() const { return commit_.empty() ? FileNames() : cache_.files(commit_); }
  /// All of the commit's files, or the cached ones if the hub does not say.
  FileNames known_files();

  /// These three choose the commit, so they come before any fetch. This one moves to a cached commit in which `filter`
  /// leaves a single file that is cached, and gives that file.
  std::optional<std::string> select_cached(const std::function<FileNames(const FileNames&)>& filter);
  /// Moves to the hub's latest commit, and gives its files.
  FileNames select_latest();
  /// The same for a caller that needs no list, so it also works with a mirror that gives none. Offline, it stays.
  void update();
  /// Makes the revision stand for the chosen commit from now on: see `HubCache::make_current`.
  void make_current(const std::function<bool(const FileNames&)>& is_worth_keeping) const;

 private:
  std::string revision() const { return commit_.empty() ? cache_.revision() : commit_; }
  bool is_listed(const std::string& file) const { return listing_ && listing_->contains(file); }
  void move_to(const std::string& commit);
  void adopt(std::optional<Listing> listing);
  HubHealth health();
  bool lacks(const std::string& file, HubCache::State state, bool optional);
  std::optional<fs::path> find(const std::string& file, bool optional);
  std::optional<fs::path> download(const std::string& file);

  HubCache cache_;
  HubClient client_;
  /// Empty until the first answer about a model that is not cached.
  std::string commit_;
  /// Every file of the commit, if they are known.
  std::optional<FileNames> listing_;
  std::optional<HubHealth> health_;
  /// Whether `update` chose the commit, which rules the others out.
  bool is_updated_ = false;
};

}  // namespace frit::io
