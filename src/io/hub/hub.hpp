#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/file.hpp"

namespace frit::io {

/// A model on the Hugging Face hub, through the cache that the hub's own tools keep. A file that is cached is used
/// without asking the hub, and all files come from one commit.
class HubRepository {
 public:
  /// Whether `text` has the form "owner/name".
  static bool is_name(std::string_view text);

  HubRepository(std::string name, Progress progress);

  /// Where the file is, after downloading it if need be. None if the repository has no such file.
  std::optional<fs::path> fetch(const std::string& file);

  std::vector<std::string> cached_files() const;
  /// As the hub lists them now. Offline, those that are cached.
  std::vector<std::string> files() const;

 private:
  struct Remote {
    std::string url;
    std::string commit;
    std::string etag;
    std::optional<int64_t> size;
    bool exists;
  };

  Remote look_up(const std::string& revision, const std::string& file) const;
  void download(const Remote& remote, const std::string& file, const fs::path& blob) const;
  std::optional<fs::path> fetch_uncached(const std::string& file);

  std::string name_;
  Progress progress_;
  fs::path folder_;
  std::string commit_;
};

}  // namespace frit::io
