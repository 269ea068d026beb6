#include "io/transfer.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/runtime/backend.hpp"
#include "frit/ops/movement.hpp"

namespace frit::io {
namespace {

/// Below this, importing pages takes longer than staging them.
constexpr size_t kLeastDirectBytes = 1 << 20;

/// Undefined if the device cannot reach the memory.
Tensor imported(void* host, const Tensor& like, Device device, std::shared_ptr<const void> owner, bool read_only) {
  const Imported pages = device.runtime().import_host(host, like.bytes(), std::move(owner));
  if (pages.data == nullptr) return {};
  device.runtime().direct_file_bytes += like.bytes();
  return Tensor::borrow(pages.data, like.shape(), like.dtype(), device, {.owner = pages.owner, .read_only = read_only});
}

bool pins(Device device) { return device.runtime().info().pins_imports; }

bool is_in_memory(const NewFile& file) {
  struct statfs system {};
  return fstatfs(file.descriptor(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool append_directly(const NewFile& file, const Tensor& tensor) {
  const off_t start = lseek(file.descriptor(), 0, SEEK_CUR);
  const auto size = static_cast<off_t>(tensor.bytes());
  // Space is claimed first: a full disk would otherwise be a signal, when a page is touched.
  if (start % info(tensor.dtype()).bytes != 0 || fallocate(file.descriptor(), 0, start, size) != 0) return false;
  const auto mapping = std::make_shared<MappedFile>(file.descriptor(), start + size);
  if (mapping->bytes().empty()) return false;
  const Tensor pages =
      imported(const_cast<char*>(mapping->bytes().data()) + start, tensor, tensor.device(), mapping, false);
  if (!pages) return false;
  copy(tensor, {.out = pages});
  Stream::current(tensor.device()).synchronize();
  if (lseek(file.descriptor(), size, SEEK_CUR) < 0) fail_with_errno("cannot write the file");
  return true;
}

}  // namespace

Tensor to_device(const Tensor& host, Device device, bool shared) {
  require_dtype(device, host.dtype());
  const bool worth_trying = shared ? host.bytes() > 0 : host.bytes() >= kLeastDirectBytes && !pins(device);
  if (host.is_read_only() && worth_trying) {
    const Tensor pages = imported(host.data(), host, device, std::make_shared<Tensor>(host), true);
    if (pages) return shared ? pages : copy(pages);
  }
  if (!device.is_cpu()) device.runtime().staged_file_bytes += host.bytes();
  return Tensor::from_host(host.data(), host.shape(), host.dtype(), device);
}

Tensor read_to_device(const Tensor& mapped, Device device, Meter& meter) {
  if (device.is_cpu()) {
    Tensor copy = Tensor::empty(mapped.shape(), mapped.dtype(), device);
    auto* next = static_cast<char*>(copy.data());
    meter.each_piece(bytes_of(mapped), [&](std::string_view piece) { next += piece.copy(next, piece.size()); });
    return copy;
  }
  // A driver's copy cannot be cancelled, so the wait for the disk comes before it.
  meter.each_piece(bytes_of(mapped), [page = sysconf(_SC_PAGESIZE)](std::string_view piece) {
    for (size_t at = 0; at < piece.size(); at += page) std::ignore = char{static_cast<const volatile char&>(piece[at])};
  });
  return to_device(mapped, device, false);
}

Tensor on_host(const Tensor& tensor) {
  Stream::current(tensor.device()).synchronize();
  if (!tensor.device().is_cpu()) tensor.device().runtime().staged_file_bytes += tensor.bytes();
  return tensor.to(Device::cpu()).contiguous();
}

void append(const NewFile& file, const Tensor& tensor, Meter& meter) {
  const bool worth_trying = !tensor.device().is_cpu() && tensor.bytes() >= kLeastDirectBytes &&
                            (!pins(tensor.device()) || is_in_memory(file));
  if (worth_trying && append_directly(file, tensor)) return meter.advance(tensor.bytes());
  meter.each_piece(bytes_of(on_host(tensor)), [&](std::string_view piece) { file.write(piece); });
}

}  // namespace frit::io
