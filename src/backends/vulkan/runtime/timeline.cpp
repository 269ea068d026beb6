#include "vulkan/runtime/timeline.hpp"

#include <cstring>

#include "kernels/formats/codebooks.hpp"

namespace frit::vulkan {
namespace {

constexpr size_t kStagedBytes = 8 << 20;
constexpr int kBatchCommands = 32;
/// The host runs at most this far ahead of the device, which bounds the memory that commands take.
constexpr size_t kMaxBatches = 16;
/// A driver takes tenths of a millisecond to wake a thread, so a short wait polls.
constexpr std::chrono::milliseconds kPolling(10);
constexpr VkSemaphoreTypeCreateInfo kTimeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                              VK_SEMAPHORE_TYPE_TIMELINE, 0};

Extent extent_of(uint64_t address, size_t bytes) {
  return {static_cast<intptr_t>(address), static_cast<intptr_t>(address + bytes)};
}

}  // namespace

Timeline::Timeline(const Adapter& adapter)
    : adapter_(adapter),
      device_(adapter.open()),
      heap_(adapter, device_),
      pipelines_(adapter, device_),
      counters_(heap_.allocate(kCounters * sizeof(uint32_t))),
      codebooks_(heap_.allocate(sizeof kernels::kCodebooks)),
      finished_(device_, FRIT_VK(CreateSemaphore),
                VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &kTimeline}, FRIT_VK(DestroySemaphore),
                "create a semaphore"),
      staging_(adapter, device_, 2 * kStagedBytes, Use::host) {
  keep_children_from_drivers_exit();
  FRIT_VK(GetDeviceQueue)(device_, *adapter.compute_family, 0, &queue_);
  upload(counters_, std::array<std::byte, kCounters * sizeof(uint32_t)>{});
  upload(codebooks_, std::as_bytes(std::span(kernels::kCodebooks)));
}

std::unique_ptr<Recorder> Timeline::make_recorder() {
  refuse_if_forked();
  return std::make_unique<Recorder>(adapter_, device_, pipelines_);
}

std::unique_lock<std::mutex> Timeline::enter() {
  refuse_if_forked();
  return std::unique_lock(mutex_);
}

uint64_t Timeline::finished() const {
  uint64_t count = 0;
  check(FRIT_VK(GetSemaphoreCounterValue)(device_, finished_, &count), "finish its work");
  return count;
}

Recorder& Timeline::open_batch() {
  if (open_ != nullptr) return *open_;
  std::unique_ptr<Recorder> recorder;
  if (!running_.empty() && (running_.front().number <= finished() || running_.size() >= kMaxBatches)) {
    wait_for(running_.front().number);
    recorder = std::move(running_.front().recorder);
    running_.pop_front();
  } else {
    recorder = make_recorder();
  }
  recorder->begin(false);
  return *(open_ = std::move(recorder));
}

void Timeline::enqueue(VkCommandBuffer commands) {
  const uint64_t number = submitted_ + 1;
  const VkTimelineSemaphoreSubmitInfo signal{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .signalSemaphoreValueCount = 1,
                                             .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &signal,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = finished_.address()};
  check(FRIT_VK(QueueSubmit)(queue_, 1, &info, nullptr), "submit work");
  submitted_ = number;
}

void Timeline::flush() {
  if (open_ == nullptr) return;
  std::unique_ptr<Recorder> batch = std::move(open_);
  enqueue(batch->end());
  running_.push_back({std::move(batch), submitted_});
}

void Timeline::wait_for(uint64_t number) const {
  const auto until = std::chrono::steady_clock::now() + kPolling;
  while (finished() < number && !adapter_.is_software() && std::chrono::steady_clock::now() < until) {
  }
  if (finished() >= number) return;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = finished_.address(),
                                 .pValues = &number};
  check(FRIT_VK(WaitSemaphores)(device_, &info, UINT64_MAX), "finish its work");
}

void Timeline::record(const std::function<void(Recorder&)>& body) {
  const std::unique_lock lock = enter();
  body(open_batch());
  if (open_->commands() >= kBatchCommands) flush();
}

void Timeline::submit(VkCommandBuffer commands) {
  const std::unique_lock lock = enter();
  flush();
  enqueue(commands);
}

void Timeline::upload(uint64_t address, std::span<const std::byte> host) {
  if (host.size() <= Recorder::kMaxInlineBytes) {
    return record([&](Recorder& batch) {
      batch.copy(batch.hold(host), heap_.place_of(address, host.size()), host.size(),
                 {extent_of(address, host.size()), true});
    });
  }
  const std::unique_lock lock = enter();
  for (size_t done = 0; done < host.size(); done += kStagedBytes) {
    const size_t bytes = std::min(kStagedBytes, host.size() - done);
    const size_t half = staged_[0] <= staged_[1] ? 0 : 1;
    wait_for(staged_[half]);
    std::memcpy(staging_.mapped() + half * kStagedBytes, host.data() + done, bytes);
    open_batch().copy({staging_.handle(), half * kStagedBytes}, heap_.place_of(address + done, bytes), bytes,
                      {extent_of(address + done, bytes), true});
    flush();
    staged_[half] = submitted_;
  }
}

void Timeline::download(std::span<std::byte> host, uint64_t address) {
  const std::unique_lock lock = enter();
  const auto bytes_from = [&](size_t done) { return std::min(kStagedBytes, host.size() - done); };
  const auto half_of = [](size_t done) { return done / kStagedBytes % 2; };
  for (size_t done = 0; done < host.size() + kStagedBytes; done += kStagedBytes) {
    if (done < host.size()) {
      open_batch().copy(heap_.place_of(address + done, bytes_from(done)),
                        {staging_.handle(), half_of(done) * kStagedBytes}, bytes_from(done),
                        {extent_of(address + done, bytes_from(done)), false});
      flush();
      staged_[half_of(done)] = submitted_;
    }
    if (done == 0) continue;
    const size_t last = done - kStagedBytes;
    wait_for(staged_[half_of(last)]);
    std::memcpy(host.data() + last, staging_.mapped() + half_of(last) * kStagedBytes, bytes_from(last));
  }
  pipelines_.save();
}

void Timeline::wait() {
  std::unique_lock lock = enter();
  flush();
  const uint64_t number = submitted_;
  lock.unlock();
  wait_for(number);
  pipelines_.save();
}

}  // namespace frit::vulkan
