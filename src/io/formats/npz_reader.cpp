#include <fcntl.h>
#include "core/text.hpp"

#include "io/formats/npy.hpp"
#include "io/formats/npz.hpp"
#include "io/formats/zip.hpp"
#include "io/transfer.hpp"
#include "io/utf8.hpp"

namespace frit::io {
namespace {

/// Deflate cannot shrink anything by more than this.
constexpr uint64_t kMaxDeflateRatio = 1032;
constexpr std::string_view kSuffix = ".npy";

/// One array of the archive, whose header has been read and checked against its size.
class Member {
 public:
  Member(zip_t* archive, const zip_stat_t& entry) : file_(zip_fopen_index(archive, entry.index, 0), zip_fclose) {
    require(file_ != nullptr, "{}", zip_strerror(archive));
    std::string header(std::min<uint64_t>(entry.size, kNpyPrefixBytes), '\0');
    read(header.data(), header.size());
    header.resize(npy_header_bytes(header));
    read(header.data() + kNpyPrefixBytes, header.size() - kNpyPrefixBytes);
    stored_ = read_npy(header, entry.size).tensors.begin()->second;
    require(header.size() + stored_.bytes() == entry.size, "it has {} bytes, expected {} for {} {}", entry.size,
            header.size() + stored_.bytes(), stored_.dtype_name, stored_.shape);
  }

  const StoredTensor& stored() const { return stored_; }

  /// Undefined if frit cannot read its dtype.
  Tensor load(Device device, Meter& meter) const {
    if (!stored_.dtype) return {};
    const Tensor host = Tensor::empty(stored_.stored_shape(), *stored_.dtype, Device::cpu());
    meter.each_piece(bytes_of(host),
                     [&](std::string_view piece) { read(const_cast<char*>(piece.data()), piece.size()); });
    // libzip compares the checksum when it meets the end.
    char beyond = 0;
    require(read_some(&beyond, 1) == 0, "it is damaged: it is longer than the archive says");
    if (stored_.big_endian) swap_bytes(host);
    return stored_.oriented(host.to(device));
  }

 private:
  size_t read_some(char* to, size_t bytes) const {
    constexpr size_t kPiece = 1 << 20;  // Its checksum is taken while it is in the cache.
    const zip_int64_t count = zip_fread(file_.get(), to, std::min(bytes, kPiece));
    if (count < 0) fail(ErrorKind::value, "it is damaged: {}", zip_file_strerror(file_.get()));
    return count;
  }

  void read(char* to, size_t bytes) const {
    for (size_t done = 0, count = 0; done < bytes; done += count) {
      count = read_some(to + done, bytes - done);
      require(count > 0, "it is cut off");
    }
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  StoredTensor stored_;
};

void check_size(const zip_stat_t& entry, uint64_t& unclaimed_bytes) {
  require(entry.comp_method == ZIP_CM_STORE || entry.comp_method == ZIP_CM_DEFLATE,
          "it is compressed by method {}, expected it stored or deflated", entry.comp_method);
  const uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : kMaxDeflateRatio;
  require(entry.comp_size <= unclaimed_bytes && entry.size <= entry.comp_size * ratio,
          "it claims {} bytes, more than the file can hold", entry.size);
  unclaimed_bytes -= entry.comp_size;
}

/// `visit(member)` for each array, by its name.
template <class Visit>
auto map_members(const fs::path& path, const Visit& visit) {
  const MappedFile file(File(path, O_RDONLY | O_NONBLOCK));
  const Zip archive = open_zip(ZIP_RDONLY, [&](zip_error_t* error) {
    return zip_source_buffer_create(file.bytes().data(), file.bytes().size(), 0, error);
  });
  std::map<std::string, std::invoke_result_t<Visit, Member>> results;
  uint64_t unclaimed_bytes = file.bytes().size();
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, ZIP_FL_ENC_RAW, &entry) != 0)
      fail(ErrorKind::value, "{}", zip_strerror(archive.get()));
    const std::string_view member = entry.name;
    require_utf8(member);
    // What an archiver adds when a folder is zipped.
    if (member.ends_with('/') || member.starts_with("__MACOSX/")) continue;
    require(lower_case(member).ends_with(kSuffix),
            "this is a zip archive, such as a PyTorch checkpoint, but not an NPZ file: it holds '{}'", member);
    const std::string name(member.substr(0, member.size() - kSuffix.size()));
    require(!results.contains(name), "it has two arrays called {}", name);
    results[name] = with_subject("array " + name, [&] {
      check_size(entry, unclaimed_bytes);
      return visit(Member(archive.get(), entry));
    });
  }
  return results;
}

}  // namespace

Header list_npz(const fs::path& path) {
  return {.format = "NPZ", .tensors = map_members(path, [](const Member& member) { return member.stored(); })};
}

TensorMap read_npz(const fs::path& path, Device device, Meter& meter) {
  TensorMap tensors = map_members(path, [&](const Member& member) { return member.load(device, meter); });
  std::erase_if(tensors, [](const auto& entry) { return !entry.second; });
  return tensors;
}

}  // namespace frit::io
