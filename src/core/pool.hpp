#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "frit/device.hpp"

namespace frit {

/// Caches a device's memory. A freed block goes straight back to the stream that used it, with no wait, because that
/// stream runs its work in order.
class FRIT_API Pool {
 public:
  struct Block {
    std::byte* data;
    size_t bytes;
  };

  Pool(DeviceRuntime& device, size_t total_memory);

  Block take(size_t bytes, uint64_t stream_order);
  void give_back(Block block, uint64_t stream_order) noexcept;
  /// Returns the block to the system.
  void discard(Block block) noexcept;
  void trim() noexcept;
  /// Lets any stream take the blocks of one that has finished for good.
  void share(uint64_t stream_order) noexcept;

  MemoryUse use() const;
  void set_limit(size_t bytes);

 private:
  void release_cached() noexcept;
  std::byte* reserve(size_t bytes);

  DeviceRuntime& device_;
  size_t cache_limit_;
  mutable std::mutex mutex_;
  /// Keyed by stream, then by size.
  std::multimap<std::pair<uint64_t, size_t>, std::byte*> cached_;
  MemoryUse use_;
};

}  // namespace frit
