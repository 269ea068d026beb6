// Files as the operating system gives them.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "frit/progress.hpp"

namespace frit::io {

namespace fs = std::filesystem;

/// An error that ends with the reason in `errno`.
[[noreturn]] void fail_with_errno(std::string_view action);

/// Calls `progress` if there is one, and raises the cancellation that it asks for.
void report(const Progress& progress, std::string_view task, int64_t done, int64_t total);

class File {
 public:
  File(const fs::path& path, int flags);
  /// Takes over an open descriptor.
  explicit File(int descriptor) : descriptor_(descriptor) {}
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int descriptor() const { return descriptor_; }
  int64_t size() const;
  /// Its size and time of modification, which change when it is written to.
  std::string stamp() const;
  /// Whether `path` still names this file.
  bool is_at(const fs::path& path) const;
  void seek(int64_t offset) const;
  /// How many bytes it read, which is 0 only at the end.
  size_t read_at(int64_t offset, std::span<char> bytes) const;
  void write(std::string_view bytes) const;
  void sync() const;
  /// To its end, so a pipe works too.
  std::string read_all(size_t limit) const;

 private:
  int descriptor_;
};

class MappedFile {
 public:
  explicit MappedFile(const File& file);
  /// The first bytes of an open file, which writes to the mapping change. It is empty if they cannot be mapped.
  MappedFile(int descriptor, size_t size);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }
  /// Takes a part out of this process's resident memory. It stays readable.
  void release(const void* start, size_t size) const;

 private:
  std::string_view bytes_;
};

/// A file that appears at its path whole, or not at all. Until then it has no name, so a process that is killed leaves
/// nothing behind. A file system that cannot do that gets a ".partial" file, which the next attempt takes over.
class NewFile {
 public:
  NewFile(const fs::path& path, bool overwrite);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  void write(std::string_view bytes) const { file_->write(bytes); }
  int descriptor() const { return file_->descriptor(); }
  /// `progress` has a last chance to cancel, after the wait for the disk.
  void commit(const Progress& progress = {});

 private:
  bool open_unnamed();
  bool take_over_partial();
  bool link_to(const fs::path& path) const;

  fs::path path_;
  bool overwrite_;
  /// Empty while the file has no name but `path_`.
  fs::path temporary_;
  std::optional<File> file_;
};

}  // namespace frit::io
