// The CPU as a device. Its streams run each step as it arrives.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "core/runtime/system.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/blocks.hpp"

namespace frit::cpu {
namespace {

/// The first fault of the steps that this thread has run since it last took one.
thread_local int64_t own_fault = 0;

/// Work is done while the mutex is held, so whoever gets that has waited for the work before.
class CpuQueue final : public Queue {
 public:
  void run(std::span<const PlannedStep> steps, std::byte* workspace) override {
    const std::lock_guard lock(mutex_);
    fault_ = 0;
    for (const PlannedStep& step : steps) step(*this, workspace);
    if (fault_ != 0 && own_fault == 0) own_fault = fault_;
  }
  /// The workers spin from one step to the next, so a graph runs as one parallel region.
  std::function<void()> instantiate(std::span<const PlannedStep> steps, std::byte* workspace) override {
    return [this, steps, workspace] { run(steps, workspace); };
  }
  void upload(void* device, const void* host, size_t bytes) override { move(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override { move(host, device, bytes); }
  void wait() override { const std::lock_guard lock(mutex_); }
  void wait_for(Queue& other) override { other.wait(); }
  int64_t* fault_word() override { return &fault_; }
  int64_t take_fault() override { return std::exchange(own_fault, 0); }
  void run_tasks(int64_t count, void (*task)(void* state, int64_t index), void* state) override {
    parallel_for(count, thread_count(), [&](int64_t index, int /*worker*/) { task(state, index); });
  }

 private:
  void move(void* to, const void* from, size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::memmove(to, from, bytes);
  }

  ForkSafeMutex mutex_;
  int64_t fault_ = 0;
};

class Cpu final : public DeviceRuntime {
 public:
  Cpu()
      : DeviceRuntime({.id = "cpu",
                       .name = processor_name(),
                       .features = choose_vector_target(),
                       .total_memory = usable_memory(),
                       .is_cpu = true},
                      cpu::kernel_table()) {}

  std::byte* allocate(size_t bytes) override {
    if (bytes < kMappedFrom) return static_cast<std::byte*>(std::aligned_alloc(kWorkspaceAlignment, bytes));
    // Decoding streams through the weights, and large pages spare it most TLB misses.
    void* mapped = mmap(nullptr, bytes + kLargePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kLargePage;
    std::byte* data = static_cast<std::byte*>(mapped) + lead;
    if (lead > 0) munmap(mapped, lead);
    const int64_t used = round_up(static_cast<int64_t>(bytes), sysconf(_SC_PAGESIZE));
    munmap(data + used, kLargePage - lead);
    madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  void release(std::byte* data, size_t bytes) noexcept override {
    if (bytes < kMappedFrom) return std::free(data);
    munmap(data, bytes);
  }

  void wait_until_idle() noexcept override {}

  std::unique_ptr<Queue> make_queue(std::optional<uintptr_t> handle) override {
    require(!handle, "a CPU stream has no handle");
    return std::make_unique<CpuQueue>();
  }

  int64_t packed_row_bytes(DType dtype, int64_t columns) const override {
    return columns / frit::info(dtype).values * frit::info(dtype).bytes;
  }

 private:
  static constexpr size_t kLargePage = 2 << 20;
  static constexpr size_t kMappedFrom = 1 << 20;
};

const BackendRegistration registration("cpu", kernel_table(), [] {
  std::vector<std::unique_ptr<DeviceRuntime>> devices;
  devices.push_back(std::make_unique<Cpu>());
  static std::mutex& pool = devices[0]->pool().mutex();
  pthread_atfork([] { pool.lock(); }, [] { pool.unlock(); }, [] { pool.unlock(); });
  return devices;
});

}  // namespace

KernelTable& kernel_table() {
  static auto* const table = new KernelTable;
  return *table;
}

}  // namespace frit::cpu
