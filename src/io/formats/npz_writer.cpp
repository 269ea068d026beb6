// libzip pulls each array from a source and pushes the archive into another, all while it closes the archive.
#include <unistd.h>

#include <list>

#include "io/formats/npy.hpp"
#include "io/formats/npz.hpp"
#include "io/formats/zip.hpp"
#include "io/transfer.hpp"
#include "io/utf8.hpp"

namespace frit::io {
namespace {

/// zlib's default, and so NumPy's. libzip would take the slowest.
constexpr zip_uint32_t kDeflateLevel = 6;
constexpr size_t kMaxNameBytes = 65535 - 4;

/// The C face of an object with `serve`. An exception waits in `failure`, as it cannot cross libzip.
template <class Source>
zip_int64_t callback(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  auto& source = *static_cast<Source*>(self);
  if (command == ZIP_SOURCE_ERROR) {
    const zip_error_t error{ZIP_ER_WRITE, 0, nullptr};
    return zip_error_to_data(&error, data, length);
  }
  try {
    return source.serve(static_cast<char*>(data), length, command);
  } catch (...) {
    source.failure = std::current_exception();
    return -1;
  }
}

zip_int64_t describe(char* data, uint64_t size) {
  auto* status = reinterpret_cast<zip_stat_t*>(data);
  zip_stat_init(status);
  status->size = size;
  status->valid = ZIP_STAT_SIZE;
  return sizeof *status;
}

/// A tensor as an NPY file. It is on the host only while it is being read.
struct ArraySource {
  zip_int64_t serve(char* data, size_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT: return describe(data, header.size() + tensor.bytes());
      case ZIP_SOURCE_OPEN: host = on_host(tensor), done = 0; return 0;
      case ZIP_SOURCE_READ: {
        const std::string_view rest =
            done < header.size() ? std::string_view(header).substr(done) : bytes_of(host).substr(done - header.size());
        const size_t count = rest.copy(data, length);
        if (done >= header.size()) meter.advance(count);
        done += count;
        return static_cast<zip_int64_t>(count);
      }
      default: host = {}; return 0;
    }
  }

  std::exception_ptr& failure;
  Meter& meter;
  Tensor tensor;
  std::string header;
  Tensor host{};
  size_t done = 0;
};

/// An archive that starts empty. libzip goes back to fill in each entry's sizes and checksum.
struct FileSink {
  zip_int64_t serve(char* data, size_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: return describe(data, 0);
      case ZIP_SOURCE_WRITE:
        pending.append(data, length);
        if (pending.size() >= kBufferBytes) flush();
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_TELL_WRITE: return seek({0, SEEK_CUR});
      case ZIP_SOURCE_SEEK_WRITE: seek(*reinterpret_cast<zip_source_args_seek_t*>(data)); return 0;
      case ZIP_SOURCE_COMMIT_WRITE: flush(); return 0;
      default: return 0;
    }
  }

  void flush() {
    file.write(pending);
    pending.clear();
  }

  zip_int64_t seek(zip_source_args_seek_t to) {
    flush();
    const off_t position = lseek(file.descriptor(), to.offset, to.whence);
    if (position < 0) fail_with_errno("cannot write the file");
    return position;
  }

  static constexpr size_t kBufferBytes = 1 << 20;
  std::exception_ptr& failure;
  const NewFile& file;
  std::string pending{};
};

}  // namespace

void write_npz(const NewFile& file, const TensorMap& tensors, bool compress, Meter& meter) {
  // libzip writes nothing for no entries. Such an archive is just its 22-byte end record.
  if (tensors.empty()) return file.write(std::string("PK\5\6").append(18, '\0'));
  std::exception_ptr failure;
  FileSink sink{failure, file};
  std::list<ArraySource> arrays;
  Zip archive = open_zip(ZIP_CREATE | ZIP_TRUNCATE, [&](zip_error_t* error) {
    return zip_source_function_create(callback<FileSink>, &sink, error);
  });
  const auto check = [&](bool succeeded) {
    if (failure) std::rethrow_exception(failure);
    if (!succeeded) fail(ErrorKind::io, "cannot write the archive: {}", zip_strerror(archive.get()));
  };
  for (const auto& entry : tensors) {
    const std::string& name = entry.first;
    require_utf8(name);
    require(name.find('\0') == std::string::npos && name.size() <= kMaxNameBytes && !name.starts_with("__MACOSX/"),
            "a zip archive cannot hold an array called '{}'", name.substr(0, 40).c_str());
    arrays.push_back(
        {failure, meter, entry.second, with_subject("tensor " + name, [&] { return npy_header(entry.second); })});
    zip_source_t* source = zip_source_function(archive.get(), callback<ArraySource>, &arrays.back());
    const zip_int64_t index =
        source != nullptr ? zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) zip_source_free(source);
    check(index >= 0 &&
          zip_set_file_compression(archive.get(), index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, kDeflateLevel) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // Closing freed it.
}

}  // namespace frit::io
