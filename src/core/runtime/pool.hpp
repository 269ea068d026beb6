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

  /// Stands for the stream of a block that several used. It is reused only after waiting for the whole device.
  static constexpr uint64_t kSeveralStreams = UINT64_MAX - 1;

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
  /// Held across `fork`, so that the child does not inherit it from a thread that it lacks.
  std::mutex& mutex() { return mutex_; }

 private:
  void remember(Block block, uint64_t stream_order);
  void release_cached() noexcept;
  void open_to_all(uint64_t stream_order) noexcept;
  std::byte* reserve(size_t bytes);

  DeviceRuntime& device_;
  size_t cache_limit_;
  mutable std::mutex mutex_;
  /// Keyed by stream, then by size.
  using Cache = std::multimap<std::pair<uint64_t, size_t>, std::byte*>;
  Cache cached_;
  /// The entry of the block that was taken last, for the next one that comes back.
  Cache::node_type spare_;
  MemoryUse use_;
};

}  // namespace frit
