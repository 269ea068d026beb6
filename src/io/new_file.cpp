#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <random>

#include "core/fail.hpp"
#include "io/file.hpp"

namespace frit::io {
namespace {

constexpr const char* kExists = "the file exists, and overwriting it was not asked for";

/// A link is written through, not replaced.
fs::path target_of(const fs::path& path, bool overwrite) {
  require(path.native().find('\0') == std::string::npos, "the path has a NUL character in it");
  std::error_code error;
  if (!fs::exists(path, error)) return path;
  if (!overwrite) fail(ErrorKind::io, kExists);
  return fs::canonical(path, error);
}

fs::path partial_path(const fs::path& path, uint32_t tag) {
  const std::string suffix = fmt::format(".{:08x}.partial", tag);
  const std::string name = path.filename().string();
  return path.parent_path() / ((name.size() + suffix.size() <= NAME_MAX ? name : "frit") + suffix);
}

/// Some network file systems keep each host's locks to itself, so hosts must not share a name.
uint32_t host_tag() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return static_cast<uint32_t>(std::hash<std::string_view>()(host.data()));
}

fs::path path_in_proc(const File& file) { return fmt::format("/proc/self/fd/{}", file.descriptor()); }

}  // namespace

NewFile::NewFile(const fs::path& path, bool overwrite) : path_(target_of(path, overwrite)), overwrite_(overwrite) {
  if (!open_unnamed() && !take_over_partial()) {
    temporary_ = partial_path(path_, std::random_device()());
    file_.emplace(temporary_, O_RDWR | O_CREAT | O_EXCL);
  }
  struct stat old {};
  if (stat(path_.c_str(), &old) == 0) fchmod(descriptor(), old.st_mode & ACCESSPERMS);
}

NewFile::~NewFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

bool NewFile::open_unnamed() {
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  const int opened = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE);
  // Without privileges, it can be given a name only through /proc.
  return opened >= 0 && access(path_in_proc(file_.emplace(opened)).c_str(), F_OK) == 0;
}

/// A writer holds the lock for as long as it lives, so a file that can be locked is new or abandoned.
bool NewFile::take_over_partial() {
  const fs::path partial = partial_path(path_, host_tag());
  const int opened = open(partial.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
  if (opened < 0) return false;
  const File& file = file_.emplace(opened);
  const bool locked = flock(opened, LOCK_EX | LOCK_NB) == 0;
  if ((!locked && errno == EWOULDBLOCK) || !file.is_at(partial)) return false;
  // With a second link, it is a finished file whose writer was killed just before it could remove this name.
  std::error_code ignored;
  if (!locked || fs::hard_link_count(partial, ignored) != 1 || ftruncate(opened, 0) != 0) {
    unlink(partial.c_str());
    return false;
  }
  temporary_ = partial;
  return true;
}

bool NewFile::link_to(const fs::path& path) const {
  const fs::path own = temporary_.empty() ? path_in_proc(*file_) : temporary_;
  return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void NewFile::commit(const Progress& progress) {
  constexpr const char* kAction = "cannot put the file in place";
  file_->sync();
  report(progress, "saving", file_->size(), file_->size());
  // A link fails if the path is taken, even if that happened meanwhile. Not every file system has links.
  if (link_to(path_)) return;
  if (errno == EEXIST && !overwrite_) fail(ErrorKind::io, kExists);
  if (temporary_.empty()) {
    // Only a rename replaces a file in one step, and it needs a name to start from.
    const fs::path named = partial_path(path_, std::random_device()());
    if (!link_to(named)) fail_with_errno(kAction);
    temporary_ = named;
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno(kAction);
  temporary_.clear();
}

}  // namespace frit::io
