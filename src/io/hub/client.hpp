#pragma once

#include <optional>
#include <string>

#include "io/file.hpp"
#include "io/hub/http.hpp"
#include "io/hub/names.hpp"

namespace frit::io {

struct Listing {
  /// Empty if the hub did not say.
  std::string commit;
  FileNames files;
};

struct RemoteFile {
  enum class Status : uint8_t {
    present,
    /// The hub said that the commit lacks it.
    absent,
    /// A bare 404. Some mirrors give one for a missing file, but so may a proxy in trouble.
    not_found
  };

  Status status;
  std::string name;
  std::string commit{};
  std::string etag{};
  std::optional<int64_t> size{};
};

enum class HubHealth : uint8_t { answering, failing, unreachable };

/// The requests about one repository. Those that fail for a passing reason are repeated, after a pause.
class HubClient {
 public:
  HubClient(std::string repository, Progress progress)
      : repository_(std::move(repository)), progress_(std::move(progress)) {}

  Listing list(const std::string& revision) const;
  /// None from a mirror that does not list files.
  std::optional<Listing> list_if_offered(const std::string& revision) const;
  /// One quick attempt at `list`, for a caller that can do without.
  std::pair<HubHealth, std::optional<Listing>> probe(const std::string& revision) const;

  /// If the file `is_listed`, a bare 404 is a failure.
  RemoteFile look_up(const std::string& revision, const std::string& file, bool is_listed) const;
  /// Writes the file from byte `first` on. Each byte goes to its own offset, so two writers do each other no harm.
  void download(const RemoteFile& remote, const File& output, int64_t first) const;

 private:
  Request request_for(const std::string& path, const char* timeout_variable) const;
  std::string path_of(const std::string& revision, const std::string& file) const;
  Response ask_for_list(const std::string& revision, bool quickly, std::string& body) const;

  std::string repository_;
  Progress progress_;
};

}  // namespace frit::io
