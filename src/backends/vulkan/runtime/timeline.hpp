// An open device, and the one order in which it does the work of all streams.
#pragma once

#include "vulkan/runtime/recorder.hpp"

namespace frit::vulkan {

/// Commands are gathered into batches, and a batch is submitted when it is long enough or somebody waits.
class Timeline {
 public:
  static constexpr int kCounters = 4096;

  explicit Timeline(const Adapter& adapter);

  VkDevice device() const { return device_; }
  Heap& heap() { return heap_; }
  /// Words that a shader may count in, if it leaves them zero.
  uint64_t counters() const { return counters_; }
  /// The address of the device's copy of `kCodebooks`.
  uint64_t codebooks() const { return codebooks_; }
  std::unique_ptr<Recorder> make_recorder();

  /// Lets `body` add to the open batch.
  void record(const std::function<void(Recorder&)>& body);
  /// Submits a finished command buffer, after all that has been recorded.
  void submit(VkCommandBuffer commands);
  void upload(uint64_t address, std::span<const std::byte> host);
  void download(std::span<std::byte> host, uint64_t address);
  void wait();

 private:
  struct Batch {
    std::unique_ptr<Recorder> recorder;
    uint64_t number;
  };

  /// Takes the mutex, or fails in a forked child.
  std::unique_lock<std::mutex> enter();
  uint64_t finished() const;
  // The mutex is held for these.
  Recorder& open_batch();
  void enqueue(VkCommandBuffer commands);
  void flush();
  void wait_for(uint64_t number) const;

  const Adapter& adapter_;
  VkDevice device_;
  VkQueue queue_ = nullptr;
  Heap heap_;
  Pipelines pipelines_;
  uint64_t counters_;
  uint64_t codebooks_;
  /// Counts the submissions that have finished.
  Owned<VkSemaphore> finished_;
  /// Transfers take turns with its halves, so that the host fills or empties one while the device does the other.
  Buffer staging_;
  std::array<uint64_t, 2> staged_{};
  std::mutex mutex_;
  uint64_t submitted_ = 0;
  std::unique_ptr<Recorder> open_;
  std::deque<Batch> running_;
};

}  // namespace frit::vulkan
