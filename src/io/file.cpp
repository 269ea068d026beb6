#include "io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/fail.hpp"

namespace frit::io {
namespace {

struct stat status_of(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) fail_with_errno("cannot read the file");
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::io, "it is a folder, not a file");
  return status;
}

}  // namespace

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(code == ENOMEM ? ErrorKind::memory : ErrorKind::io, "{}: {}", action, std::generic_category().message(code));
}

void report(const Progress& progress, std::string_view task, int64_t done, int64_t total) {
  if (progress && !progress(task, done, total)) fail(ErrorKind::cancelled, "{} was cancelled", task);
}

File::File(const fs::path& path, int flags) {
  require(path.native().find('\0') == std::string::npos, "the path has a NUL character in it");
  descriptor_ = open(path.c_str(), flags | O_CLOEXEC, DEFFILEMODE);
  if (descriptor_ < 0) fail_with_errno((flags & O_CREAT) != 0 ? "cannot create the file" : "cannot open the file");
}

File::~File() { close(descriptor_); }

int64_t File::size() const { return status_of(*this).st_size; }

std::string File::stamp() const {
  const struct stat status = status_of(*this);
  return fmt::format("{}@{}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

bool File::is_at(const fs::path& path) const {
  const struct stat own = status_of(*this);
  struct stat named {};
  return lstat(path.c_str(), &named) == 0 && named.st_dev == own.st_dev && named.st_ino == own.st_ino;
}

void File::seek(int64_t offset) const {
  if (lseek(descriptor_, offset, SEEK_SET) < 0) fail_with_errno("cannot seek in the file");
}

size_t File::read_at(int64_t offset, std::span<char> bytes) const {
  const ssize_t count = TEMP_FAILURE_RETRY(pread(descriptor_, bytes.data(), bytes.size(), offset));
  if (count < 0) fail_with_errno("cannot read the file");
  return count;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("cannot write the file");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) fail_with_errno("cannot write the file");
}

std::string File::read_all(size_t limit) const {
  constexpr size_t kPiece = 1 << 16;
  std::string bytes;
  for (size_t known = size();; known = bytes.size()) {
    require(known <= limit, "the file is larger than the limit of {} MiB", limit >> 20);
    const size_t before = bytes.size();
    bytes.resize(before + kPiece);
    const ssize_t got = read(descriptor_, bytes.data() + before, kPiece);
    if (got < 0 && errno != EINTR) fail_with_errno("cannot read the file");
    bytes.resize(before + std::max<ssize_t>(got, 0));
    if (got == 0) return bytes;
  }
}

MappedFile::MappedFile(const File& file) {
  const struct stat status = status_of(file);
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::io, "it is not a regular file, so it cannot be mapped");
  if (status.st_size == 0) return;
  // frit never writes to it, but PyTorch ignores DLPack's read-only flag. Such a write then changes a private page.
  const auto map = [&](int access) {
    return mmap(nullptr, status.st_size, access, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(), 0);
  };
  void* data = map(PROT_READ | PROT_WRITE);
  if (data == MAP_FAILED) data = map(PROT_READ);
  if (data == MAP_FAILED) fail_with_errno("cannot map the file");
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
}

MappedFile::MappedFile(int descriptor, size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (data != MAP_FAILED) bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(const void* start, size_t size) const {
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (offset >= bytes_.size()) return;
  const size_t lead = offset % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(bytes_.data()) + (offset - lead), std::min(size, bytes_.size() - offset) + lead,
          MADV_DONTNEED);
}

}  // namespace frit::io
