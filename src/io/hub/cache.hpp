#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/file.hpp"
#include "io/hub/client.hpp"

namespace frit::io {

/// One repository's folder in the cache that the hub's own tools keep. Whatever only saves work later, such as a mark
/// that a file is absent, is left unwritten in a read-only cache.
class HubCache {
 public:
  enum class State : uint8_t { intact, damaged, unknown, presumed_absent, absent };

  HubCache(const std::string& repository, std::string revision, Progress progress);

  const fs::path& folder() const { return folder_; }
  /// The branch, tag or commit that was asked for.
  const std::string& revision() const { return revision_; }
  /// The commit that the revision stands for, and then the others that single files were taken from, newest first.
  std::vector<std::string> commits() const;
  /// Makes the revision stand for `commit`. The one that it replaces stays among `commits` if it `is_worth_keeping`.
  void make_current(const std::string& commit, const std::function<bool(const FileNames&)>& is_worth_keeping) const;
  fs::path path_of(const std::string& commit, const std::string& file) const;
  FileNames files(const std::string& commit) const;
  /// A file is read through to check its hash only if it is new or has changed since the last check.
  State state_of(const std::string& commit, const std::string& file) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  /// All the files that the commit has on the hub, if they are known.
  std::optional<FileNames> listing(const std::string& commit) const;
  void keep_listing(const std::string& commit, const FileNames& files) const;

  /// Puts the file in its commit's snapshot, downloading it unless an intact blob is there already.
  void store(const RemoteFile& remote, const HubClient& client) const;

 private:
  fs::path marker_of(const std::string& commit, const std::string& file) const;
  fs::path main_reference() const { return folder_ / "refs" / revision_; }
  fs::path extra_reference(const std::string& commit) const;
  fs::path stamp_of(const std::string& etag) const;
  bool has_intact_blob(const std::string& etag, const std::string& file) const;
  bool try_download(const RemoteFile& remote, const HubClient& client) const;
  void download_blob(const RemoteFile& remote, const HubClient& client) const;
  void keep_reference(const std::string& commit) const;

  fs::path folder_;
  std::string revision_;
  Progress progress_;
};

}  // namespace frit::io
