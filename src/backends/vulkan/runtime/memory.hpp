// Buffers, and the tensors' shares of them.
#pragma once

#include <map>

#include "vulkan/runtime/adapter.hpp"

namespace frit::vulkan {

/// Who reads and writes a buffer, besides the device.
enum class Use : uint8_t { device, arguments, host };

/// A buffer with memory of its own. One that the host uses is mapped, and coherent.
class Buffer {
 public:
  Buffer(const Adapter& adapter, VkDevice device, size_t bytes, Use use);
  /// Over the host's own pages. Throws if the driver refuses them.
  Buffer(const Adapter& adapter, VkDevice device, std::span<std::byte> host);

  VkBuffer handle() const { return buffer_; }
  size_t bytes() const { return bytes_; }
  uint64_t address() const { return address_; }
  std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }

 private:
  void bind(const Adapter& adapter, VkDevice device, Use use, uint32_t allowed_types, const void* import);

  size_t bytes_;
  std::optional<Owned<VkDeviceMemory>> memory_;
  Owned<VkBuffer> buffer_;
  uint64_t address_ = 0;
  void* mapped_ = nullptr;
};

struct Place {
  VkBuffer buffer;
  uint64_t offset;
};

/// Device memory by address. A driver allows few allocations and makes them slowly, so small blocks share a buffer.
class Heap {
 public:
  Heap(const Adapter& adapter, VkDevice device) : adapter_(adapter), device_(device) {}

  /// `bytes` is a multiple of 256, and so is the address.
  uint64_t allocate(size_t bytes);
  void release(uint64_t address, size_t bytes);
  bool holds(uint64_t address);
  Place place_of(uint64_t address, size_t bytes);
  /// A buffer over the pages that hold these bytes, or null if the driver refuses. It keeps `owner` alive.
  std::shared_ptr<const Buffer> import(std::byte* host, size_t bytes, std::shared_ptr<const void> owner);

 private:
  struct Slab {
    std::unique_ptr<Buffer> buffer;
    /// From address to size. No two of them touch.
    std::map<uint64_t, size_t> gaps;
    size_t used = 0;
  };

  const Adapter& adapter_;
  VkDevice device_;
  std::mutex mutex_;
  std::map<uint64_t, Slab> slabs_;
  /// Their addresses may overlap.
  std::vector<const Buffer*> imports_;
};

}  // namespace frit::vulkan
