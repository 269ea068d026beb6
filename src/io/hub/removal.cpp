// Deleting from the cache, whose layout cache.cpp describes. huggingface_hub may also keep a large file once for all
// repositories, as <cache>/blobs/<xx>/<hash>. A repository's blob is then a link to it, and <hash>.refs lists the
// links.
#include "io/hub/removal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <list>
#include <set>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "io/hub/inventory.hpp"
#include "io/hub/settings.hpp"

namespace frit::io {
namespace {

using Inode = std::pair<dev_t, ino_t>;

/// Of the link itself, if it is one.
struct stat own_status(const fs::path& path) {
  struct stat status {};
  lstat(path.c_str(), &status);
  return status;
}

bool is_present(const fs::path& path) { return own_status(path).st_nlink > 0; }

Inode inode_of(const fs::path& path) {
  const struct stat status = own_status(path);
  return {status.st_dev, status.st_ino};
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// `path` and then each path that its links lead to.
std::vector<fs::path> link_chain(const fs::path& path) {
  constexpr size_t kMostLinks = 40;
  std::vector<fs::path> chain{path};
  std::error_code error;
  while (chain.size() < kMostLinks && fs::is_symlink(chain.back(), error)) {
    const fs::path target = chain.back().parent_path() / fs::read_symlink(chain.back());
    chain.push_back(fs::weakly_canonical(target.parent_path(), error) / target.filename());
  }
  return chain;
}

class RemovalPlanner {
 public:
  explicit RemovalPlanner(const RemovalRequest& request)
      : root_(fs::weakly_canonical(hub_cache_root())),
        folder_(root_ / repository_folder(request.repository).filename()) {
    const bool is_partial = (request.revision || request.pick) && add_snapshots(request);
    if (paths_.empty() && (request.revision || request.pick || !is_present(folder_))) {
      fail(ErrorKind::io, "it is not in the cache at {}", hub_cache_root().string());
    }
    if (!is_partial) paths_ = {folder_};
    find_uses();
    if (is_partial) add_unused_blobs();
    add_unused_shared_blobs();
    for (const fs::path& path : paths_) require_safe(path);
  }

  Removal removal() const {
    Removal removal{paths_, 0};
    std::set<Inode> counted;
    const auto count = [&](const fs::path& file) {
      const struct stat status = own_status(file);
      if (S_ISREG(status.st_mode) && counted.insert(inode_of(file)).second) removal.bytes += status.st_size;
    };
    for (const fs::path& path : paths_) {
      count(path);
      if (fs::is_symlink(path)) continue;
      for (const std::string& file : files_under(path)) count(path / file);
    }
    return removal;
  }

  /// The files that a download locks while it writes what would be deleted.
  std::vector<fs::path> locks() const {
    std::vector<fs::path> locks = children_of(root_ / ".locks" / folder_.filename());
    locks.insert(locks.end(), shared_locks_.begin(), shared_locks_.end());
    return locks;
  }

 private:
  bool is_doomed(const fs::path& path) const {
    return std::ranges::any_of(paths_, [&](const fs::path& doomed) { return is_within(path, doomed); });
  }

  void add(const fs::path& path) {
    if (is_present(path)) paths_.push_back(path);
  }

  /// Whether any snapshot is left.
  bool add_snapshots(const RemovalRequest& request) {
    bool any_left = false;
    for (const Snapshot& snapshot : snapshots_in(folder_)) any_left |= add_from(snapshot, request);
    return any_left;
  }

  /// Whether the snapshot is left. References go first, so that a deletion that is cut short leaves none dangling.
  bool add_from(const Snapshot& snapshot, const RemovalRequest& request) {
    std::vector<fs::path> named;
    for (const auto& [file, revision] : snapshot.references) {
      if (revision == request.revision) named.push_back(file);
    }
    constexpr size_t kShortestCommit = 7;
    const bool by_commit = request.revision && request.revision->size() >= kShortestCommit &&
                           snapshot.commit().starts_with(*request.revision);
    if (request.revision && !by_commit && named.empty()) return true;
    if (request.pick) {
      const FileNames picked = request.pick(snapshot.files);
      if (picked.empty() || picked != snapshot.files) {
        for (const std::string& file : picked) add(snapshot.folder / file);
        return true;
      }
    } else if (!by_commit && named.size() < snapshot.references.size()) {
      // Another branch or tag is at the same commit.
      for (const fs::path& file : named) add(file);
      return true;
    }
    for (const auto& reference : snapshot.references) add(reference.first);
    add(snapshot.folder);
    add(folder_ / ".no_exist" / snapshot.commit());
    for (const char* trees : {"trees", ".frit/trees"}) add(folder_ / trees / (snapshot.commit() + ".json"));
    return false;
  }

  /// Looks through every snapshot in the cache, as a tool that removes duplicates may link one repository to another.
  void find_uses() {
    for (const fs::path& repository : children_of(root_)) {
      for (const std::string& name : files_under(repository / "snapshots")) {
        const fs::path file = repository / "snapshots" / name;
        const bool goes = is_doomed(file);
        for (const fs::path& step : link_chain(file)) {
          if (!goes && is_doomed(step)) fail(ErrorKind::io, "{} still uses {}", file.string(), step.string());
          // By inode, since a snapshot's file may be a hard link to its blob.
          (goes ? released_ : used_).insert(inode_of(step));
        }
      }
    }
  }

  void add_unused_blobs() {
    for (const fs::path& blob : children_of(folder_ / "blobs")) {
      if (!released_.contains(inode_of(blob)) || used_.contains(inode_of(blob))) continue;
      add(blob);
      add(folder_ / ".frit/checked" / blob.filename());
    }
  }

  /// As in huggingface_hub, a shared blob whose list cannot be read is kept.
  bool has_other_links(const fs::path& manifest) const {
    std::ifstream lines(manifest);
    for (std::string line; std::getline(lines, line);) {
      std::error_code unknown;
      const bool is_gone = fs::symlink_status(root_ / line, unknown).type() == fs::file_type::not_found;
      if (!line.empty() && !is_gone && !is_doomed(root_ / line)) return true;
    }
    return !lines.eof();
  }

  void add_unused_shared_blobs() {
    const fs::path store = root_ / "blobs";
    if (first_word(store / ".huggingface-shared-blobs") != "1") return;
    for (const fs::path& blob : children_of(folder_ / "blobs")) {
      const std::vector<fs::path> chain = link_chain(blob);
      if (!is_doomed(blob) || chain.size() != 2 || chain[1].parent_path().parent_path() != store) continue;
      const fs::path& shared = chain[1];
      const fs::path manifest = shared.string() + ".refs";
      if (is_doomed(shared) || used_.contains(inode_of(shared)) || has_other_links(manifest)) continue;
      add(shared);
      add(manifest);
      shared_locks_.emplace_back(shared.string() + ".lock");
    }
  }

  void require_safe(const fs::path& path) const {
    if (fs::canonical(path.parent_path()) == path.parent_path()) return;
    fail(ErrorKind::io, "{} lies behind a link, which is not followed: nothing was deleted", path.string());
  }

  fs::path root_;
  fs::path folder_;
  std::vector<fs::path> paths_;
  std::vector<fs::path> shared_locks_;
  /// What the snapshots' files lead to, for those that go and for those that stay.
  std::set<Inode> released_;
  std::set<Inode> used_;
};

std::list<File> hold_locks(const std::vector<fs::path>& locks) {
  std::list<File> held;
  for (const fs::path& path : locks) {
    if (!fs::is_regular_file(fs::symlink_status(path))) continue;
    if (flock(held.emplace_back(path, O_RDONLY).descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorKind::io, "another process is downloading it: nothing was deleted");
    }
  }
  return held;
}

}  // namespace

bool remove_from_cache(const RemovalRequest& request, const std::function<bool(const Removal&)>& confirm) {
  return in_cache([&] {
    const RemovalPlanner planner(request);
    const Removal shown = planner.removal();
    if (confirm && !confirm(shown)) return false;
    // A person may take long to answer.
    const std::list<File> locks = hold_locks(planner.locks());
    if (RemovalPlanner(request).removal() != shown) {
      fail(ErrorKind::io, "the cache changed meanwhile: nothing was deleted");
    }
    for (const fs::path& path : shown.paths) fs::remove_all(path);
    return true;
  });
}

}  // namespace frit::io
