// load, save and inspect: choosing the format.
#include <fcntl.h>
#include <unistd.h>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/npz.hpp"
#include "io/formats/safetensors.hpp"
#include "io/transfer.hpp"

namespace frit {
namespace {

/// Whether the file's first bytes pass `test`. A file that cannot be read is left for its reader to refuse.
bool starts_as(const std::filesystem::path& path, bool (*test)(std::string_view)) {
  return with_subject(path.string(), [&] {
    std::array<char, 8> start{};
    const ssize_t count = pread(io::File(path, O_RDONLY | O_NONBLOCK).descriptor(), start.data(), start.size(), 0);
    return count > 0 && test({start.data(), static_cast<size_t>(count)});
  });
}

Tensor load_one(const io::TensorFile& file, const std::string& name, Device device, bool shared, io::Meter& meter) {
  const io::StoredTensor& stored = file.header().tensors.at(name);
  require(!shared || file.can_map(name), "tensor {} is {}, so it cannot be shared: load it without `shared`", name,
          stored.big_endian ? "big-endian" : "misaligned");
  Tensor view = file.view(name);
  if (device.is_cpu() && (shared || !view.is_read_only())) {
    meter.advance(view.bytes());
    return view;
  }
  // Orienting reverses the axes, so doing it again gives the order in the file.
  const Tensor in_order = stored.oriented(view);
  const Tensor copy = shared ? io::to_device(in_order, device, true) : io::read_to_device(in_order, device, meter);
  if (!shared) file.release(view);
  return stored.oriented(copy);
}

/// Tells the caller of the tensors that cannot be read, and gives a meter for the others.
io::Meter start_loading(const io::Header& header, const ReadOptions& options) {
  const auto is_readable = [](const auto& entry) { return entry.second.dtype.has_value(); };
  const bool can_skip = options.on_unreadable && std::ranges::any_of(header.tensors, is_readable);
  size_t total = 0;
  for (const auto& [name, stored] : header.tensors) {
    if (stored.dtype) {
      total += stored.bytes();
      continue;
    }
    const std::string reason =
        fmt::format("{} {}: {}", header.format == "NPZ" ? "array" : "tensor", name, stored.refusal);
    if (!can_skip) throw Error(ErrorKind::type, reason);
    options.on_unreadable(name, reason);
  }
  return {options.progress, "loading", static_cast<int64_t>(total)};
}

void write_file(const std::filesystem::path& path, size_t bytes, const SaveOptions& options, const auto& write) {
  const std::string extension = lower_case(path.extension().string());
  with_subject(path.string(), [&] {
    require(extension == ".npy" || extension == ".npz" || extension == ".safetensors",
            "cannot write '{}' files, only .npy, .npz and .safetensors", extension);
    require(options.metadata.empty() || extension == ".safetensors", "a {} file cannot hold metadata", extension);
    require(!options.compress || extension == ".npz", "a {} file cannot be compressed, only a .npz file", extension);
    io::NewFile file(path, options.overwrite);
    io::Meter meter(options.progress, "saving", static_cast<int64_t>(bytes));
    write(file, extension, meter);
    file.commit(options.progress);
  });
}

}  // namespace

bool is_npy(const std::filesystem::path& path) { return starts_as(path, io::looks_like_npy); }

TensorMap load(const std::filesystem::path& path, Device device, const ReadOptions& options) {
  if (starts_as(path, io::looks_like_zip)) {
    require(!options.shared, "{}: the arrays of an NPZ file cannot be shared: save each as .npy", path.string());
    return with_subject(path.string(), [&] {
      io::Meter meter = start_loading(io::list_npz(path), options);
      return io::read_npz(path, device, meter);
    });
  }
  const io::TensorFile file(path);
  return with_subject(path.string(), [&] {
    io::Meter meter = start_loading(file.header(), options);
    TensorMap tensors;
    for (const auto& [name, stored] : file.header().tensors) {
      if (stored.dtype) tensors[name] = load_one(file, name, device, options.shared, meter);
    }
    file.require_unchanged();
    return tensors;
  });
}

void save(const std::filesystem::path& path, const TensorMap& tensors, const SaveOptions& options) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes();
  write_file(path, bytes, options, [&](const io::NewFile& file, const std::string& extension, io::Meter& meter) {
    if (extension == ".npy")
      fail(ErrorKind::type, "a .npy file holds one tensor: save named ones as .npz or .safetensors");
    if (extension == ".npz") {
      io::write_npz(file, tensors, options.compress, meter);
    } else {
      io::write_safetensors(file, tensors, options.metadata, meter);
    }
  });
}

void save(const std::filesystem::path& path, const Tensor& tensor, const SaveOptions& options) {
  write_file(path, tensor.bytes(), options,
             [&](const io::NewFile& file, const std::string& extension, io::Meter& meter) {
               if (extension != ".npy")
                 fail(ErrorKind::type, "a {} file holds named tensors: save a single one as .npy", extension);
               file.write(io::npy_header(tensor));
               io::append(file, tensor, meter);
             });
}

std::string FileSummary::json() const {
  io::Json listed = io::Json::array();
  for (const auto& [name, dtype, shape, bytes] : tensors) {
    listed.push_back(
        {{"name", name}, {"dtype", dtype}, {"shape", std::vector(shape.begin(), shape.end())}, {"bytes", bytes}});
  }
  return fmt::format(R"({{"format":{},"metadata":{},"tensors":{}}})", io::to_text(format), metadata,
                     io::to_text(listed));
}

FileSummary inspect(const std::filesystem::path& path) {
  const io::Header header = starts_as(path, io::looks_like_zip)
                                ? with_subject(path.string(), [&] { return io::list_npz(path); })
                                : io::TensorFile(path).header();
  FileSummary summary{header.format, io::to_text(header.metadata), {}};
  for (const auto& [name, stored] : header.tensors) {
    summary.tensors.push_back({name, stored.dtype_name, stored.shape, stored.bytes()});
  }
  return summary;
}

}  // namespace frit
