#include "vulkan/runtime/runtime.hpp"

#include <pthread.h>

#include <bit>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace frit::vulkan {
namespace {

thread_local const Target* current_target = nullptr;

/// Waits where there is nobody to tell of a failure. A lost device has stopped using its memory too.
void settle(Timeline& timeline) noexcept {
  try {
    timeline.wait();
  } catch (const std::exception&) {
    return;
  }
}

/// All streams of a device share its timeline, so each already comes after the work of the others.
class VulkanQueue final : public Queue {
 public:
  VulkanQueue(const Adapter& adapter, Timeline& timeline)
      : timeline_(timeline), fault_(adapter, timeline.device(), sizeof(int64_t), Use::host) {
    *fault_word() = 0;
  }
  ~VulkanQueue() override { settle(timeline_); }

  void run(std::span<const PlannedStep> steps, std::byte* workspace) override {
    const std::lock_guard lock(mutex_);
    for (const PlannedStep& step : steps)
      timeline_.record([&](Recorder& batch) { record({&step, 1}, workspace, batch); });
  }

  std::function<void()> instantiate(std::span<const PlannedStep> steps, std::byte* workspace) override {
    const std::shared_ptr<Recorder> recorder(timeline_.make_recorder().release(),
                                             [&timeline = timeline_](Recorder* done) {
                                               settle(timeline);
                                               delete done;
                                             });
    recorder->begin(true);
    record(steps, workspace, *recorder);
    return [this, recorder, commands = recorder->end()] {
      const std::lock_guard lock(mutex_);
      timeline_.submit(commands);
    };
  }

  void upload(void* device, const void* host, size_t bytes) override {
    timeline_.upload(reinterpret_cast<uint64_t>(device), {static_cast<const std::byte*>(host), bytes});
  }
  void download(void* host, const void* device, size_t bytes) override {
    timeline_.download({static_cast<std::byte*>(host), bytes}, reinterpret_cast<uint64_t>(device));
  }
  void wait() override { timeline_.wait(); }
  void wait_for(Queue& /*other*/) override {}
  int64_t* fault_word() override {
    refuse_if_forked();
    return reinterpret_cast<int64_t*>(fault_.mapped());
  }
  int64_t take_fault() override { return __atomic_exchange_n(fault_word(), 0, __ATOMIC_RELAXED); }

  void dispatch(const ShaderLaunch& launch) override {
    require(launch.arguments.size() <= kMaxArgumentBytes, "a shader's arguments take {} bytes, expected at most {}",
            launch.arguments.size(), kMaxArgumentBytes);
    std::vector<Access> accesses;
    for (const Extent& extent : launch.reads) accesses.push_back({extent, false});
    for (const Extent& extent : launch.writes) accesses.push_back({extent, true});
    const Variant variant{.lane = DType::f32, .code = launch.code.data(), .words = launch.code.size()};
    Target::current().recorder.dispatch(variant, launch.arguments, launch.groups, accesses);
  }

 private:
  void record(std::span<const PlannedStep> steps, std::byte* workspace, Recorder& recorder) {
    const Target target{recorder, fault_.address(), timeline_.counters(), timeline_.codebooks()};
    current_target = &target;
    const std::unique_ptr<const Target*, void (*)(const Target**)> forget(&current_target,
                                                                          [](const Target** each) { *each = nullptr; });
    for (const PlannedStep& step : steps) step(*this, workspace);
  }

  Timeline& timeline_;
  Buffer fault_;
  ForkSafeMutex mutex_;
};

/// A tensor's data pointer is its address on the device.
class Gpu final : public DeviceRuntime {
 public:
  Gpu(const Adapter& adapter, DeviceInfo described)
      : DeviceRuntime(std::move(described), vulkan::kernel_table()), adapter_(adapter) {}

  std::byte* allocate(size_t bytes) override {
    try {
      return std::bit_cast<std::byte*>(timeline().heap().allocate(bytes));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory || bytes >= adapter_.properties11.maxMemoryAllocationSize) throw;
      return nullptr;
    }
  }

  void release(std::byte* data, size_t bytes) noexcept override {
    if (is_forked()) return;
    wait_until_idle();
    timeline_->heap().release(reinterpret_cast<uint64_t>(data), bytes);
  }

  std::optional<size_t> unallocated_bytes() override { return adapter_.unallocated_bytes(); }

  bool reaches(const void* data) override { return timeline().heap().holds(reinterpret_cast<uint64_t>(data)); }

  void wait_until_idle() noexcept override {
    if (timeline_) settle(*timeline_);
  }

  std::unique_ptr<Queue> make_queue(std::optional<uintptr_t> handle) override {
    require(!handle, "a Vulkan stream has no handle");
    return std::make_unique<VulkanQueue>(adapter_, timeline());
  }

  int64_t packed_row_bytes(DType dtype, int64_t columns) const override {
    return round_up(columns / frit::info(dtype).values * frit::info(dtype).bytes, 16);
  }

  Imported import_host(void* host, size_t bytes, std::shared_ptr<const void> owner) override {
    const auto buffer = timeline().heap().import(static_cast<std::byte*>(host), bytes, std::move(owner));
    if (buffer == nullptr) return {};
    return {std::bit_cast<std::byte*>(buffer->address()) + (static_cast<std::byte*>(host) - buffer->mapped()), buffer};
  }

  const Adapter& adapter() const { return adapter_; }

 private:
  /// Listing a device does not open it.
  Timeline& timeline() {
    refuse_if_forked();
    const std::lock_guard lock(mutex_);
    return timeline_ ? *timeline_ : timeline_.emplace(adapter_);
  }

  Adapter adapter_;
  std::mutex mutex_;
  std::optional<Timeline> timeline_;
};

/// For `auto`. CUDA's speeds start at 1, so it wins where both reach a GPU.
double speed_of(const Adapter& adapter) {
  return adapter.is_software()                                                   ? -1
         : adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0.5
                                                                                 : 0.25;
}

/// A forked child still drops its tensors into the pools, so it must not inherit their locks from a thread that it
/// lacks.
void hold_pools_across_fork(std::span<const std::unique_ptr<DeviceRuntime>> gpus) {
  static auto& mutexes = *new std::vector<std::mutex*>;
  for (const auto& gpu : gpus) mutexes.push_back(&gpu->pool().mutex());
  const auto lock = [] { std::ranges::for_each(mutexes, &std::mutex::lock); };
  const auto unlock = [] { std::ranges::for_each(mutexes, &std::mutex::unlock); };
  pthread_atfork(lock, unlock, unlock);
}

std::vector<std::unique_ptr<DeviceRuntime>> find_gpus() {
  std::vector<Adapter> adapters;
  std::string refused;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(FRIT_VK(EnumeratePhysicalDevices), instance())) {
    const Adapter adapter(handle);
    if (adapter.shortfall() == nullptr) adapters.push_back(adapter);
    if (adapter.shortfall() != nullptr)
      refused += fmt::format("; {} lacks {}", adapter.properties.deviceName, adapter.shortfall());
  }
  if (adapters.empty()) fail(ErrorKind::runtime, "no Vulkan driver has a usable device{}", refused);
  std::stable_sort(adapters.begin(), adapters.end(),
                   [](const Adapter& a, const Adapter& b) { return speed_of(a) > speed_of(b); });

  std::vector<std::unique_ptr<DeviceRuntime>> gpus;
  std::map<VkPhysicalDeviceType, int> counts;
  for (const Adapter& adapter : adapters) {
    const VkPhysicalDeviceType type = adapter.properties.deviceType;
    const char letter = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU     ? 'd'
                        : type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? 'i'
                                                                         : '\0';
    const std::string alias = letter != '\0' ? fmt::format("{}{}", letter, counts[type]++) : "";
    gpus.push_back(std::make_unique<Gpu>(
        adapter, DeviceInfo{.id = fmt::format("vulkan:{}", gpus.size()),
                            .name = adapter.properties.deviceName,
                            .features = (alias.empty() ? "" : alias + ": ") + adapter.describe_features(),
                            .total_memory = adapter.memory_bytes(),
                            .speed = speed_of(adapter),
                            .alias = alias,
                            .has_f64 = adapter.features.shaderFloat64 != VK_FALSE,
                            .keeps_subnormals = adapter.keeps_subnormals(),
                            .pins_imports = !adapter.is_software()}));
  }
  hold_pools_across_fork(gpus);
  return gpus;
}

const BackendRegistration registration("vulkan", kernel_table(), find_gpus);

}  // namespace

const Target& Target::current() { return *current_target; }

const Adapter& adapter_of(Device device) { return static_cast<const Gpu&>(device.runtime()).adapter(); }

KernelTable& kernel_table() {
  static auto* const table = new KernelTable;
  return *table;
}

}  // namespace frit::vulkan
