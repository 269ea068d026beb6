#include "cuda/runtime/runtime.hpp"

#include <bit>
#include <set>
#include <utility>

#include "cuda/linear/packed_layout.hpp"
#include "cuda/runtime/queue_kernels.hpp"

namespace frit::cuda {
namespace {

constexpr int kAmpere = 8;
constexpr int kHopper = 9;

/// A queue launches either on its own stream or, while it builds a graph, on one that captures.
class Launcher : public Queue {
 public:
  const LaunchTarget& target() const { return capture_target_ != nullptr ? *capture_target_ : target_; }
  void* launch_stream() const override { return target().stream; }

 protected:
  LaunchTarget target_;
  static inline thread_local const LaunchTarget* capture_target_ = nullptr;
};

/// A device-wide wait is an error while any thread is capturing, and freeing memory is such a wait.
std::mutex capture_mutex;

/// While it lives, this thread may allocate although another library is capturing a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaQueue final : public Launcher {
 public:
  CudaQueue(Gpu& gpu, std::optional<uintptr_t> handle) : gpu_(gpu) {
    const DeviceGuard guard(gpu.ordinal());
    const RelaxedCapture relaxed;
    create(own_);
    check(cudaHostAlloc(&fault_.handle, sizeof(int64_t), cudaHostAllocMapped), "allocate the error word");
    *fault_word() = 0;
    check(cudaMalloc(&counters_.handle, sizeof(Counters)), "allocate a stream's counters");
    check(cudaMemsetAsync(counters_.handle, 0, sizeof(Counters), own_.handle), "clear a stream's counters");
    if (handle) check(cudaStreamSynchronize(own_.handle), "clear a stream's counters");
    stream_ = handle ? std::bit_cast<cudaStream_t>(*handle) : own_.handle;
    target_ = {stream_, loaded_code_waits(), counters()->of_kernels, &gpu};
  }

  ~CudaQueue() override {
    const DeviceGuard guard(gpu_.ordinal());
    // The caller's stream may be gone by now.
    if (stream_ == own_.handle) {
      cudaStreamSynchronize(stream_);
    } else {
      gpu_.wait_until_idle();
    }
    const std::lock_guard lock(capture_mutex);
    fault_.reset();
    counters_.reset();
    own_.reset();
  }

  uintptr_t handle() const override { return reinterpret_cast<uintptr_t>(stream_); }

  void run(std::span<const PlannedStep> steps, std::byte* workspace) override {
    const DeviceGuard guard(gpu_.ordinal());
    const std::lock_guard lock(mutex_);
    launch_all(steps, workspace);
  }

  std::function<void()> instantiate(std::span<const PlannedStep> steps, std::byte* workspace) override {
    const DeviceGuard guard(gpu_.ordinal());
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    capture(steps, workspace, graph.handle);
    cudaGraphExec_t built = nullptr;
    check(cudaGraphInstantiate(&built, graph.handle, 0), "build a graph");
    const std::shared_ptr<CUgraphExec_st> executable(built, [ordinal = gpu_.ordinal()](cudaGraphExec_t done) {
      const DeviceGuard last_guard(ordinal);
      cudaGraphExecDestroy(done);
    });
    return [this, executable] {
      const DeviceGuard replay_guard(gpu_.ordinal());
      const std::lock_guard lock(mutex_);
      check(cudaGraphLaunch(executable.get(), stream_), "replay a graph");
    };
  }

  /// Another library may be capturing the stream. frit never hears of that graph's replays, so the graph counts them.
  Seed fresh_seed() override {
    Seed seed = Queue::fresh_seed();
    if (capture_target_ != nullptr) return seed;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &status), "look at a stream");
    if (status != cudaStreamCaptureStatusActive) return seed;
    enqueue_increment(stream_, &counters()->replays);
    seed.offset = &counters()->replays;
    return seed;
  }

  void upload(void* device, const void* host, size_t bytes) override {
    const DeviceGuard guard(gpu_.ordinal());
    check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_), "copy to the device");
    // Ordinary memory has been staged by now, but page-locked memory is read only when the copy's turn comes.
    cudaPointerAttributes source{};
    check(cudaPointerGetAttributes(&source, host), "copy to the device");
    if (source.type != cudaMemoryTypeUnregistered) wait();
  }

  void download(void* host, const void* device, size_t bytes) override {
    const DeviceGuard guard(gpu_.ordinal());
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_), "copy to the host");
    wait();
  }

  void wait() override {
    const DeviceGuard guard(gpu_.ordinal());
    check(cudaStreamSynchronize(stream_), "finish its work");
  }

  void wait_for(Queue& other) override {
    const DeviceGuard guard(gpu_.ordinal());
    follow(stream_, static_cast<CudaQueue&>(other).stream_);
  }

  int64_t* fault_word() override { return static_cast<int64_t*>(fault_.handle); }
  int64_t take_fault() override { return __atomic_exchange_n(fault_word(), 0, __ATOMIC_RELAXED); }

 private:
  /// On the device.
  struct Counters {
    int of_kernels[LaunchTarget::kCounters];
    uint64_t replays;
  };
  Counters* counters() const { return static_cast<Counters*>(counters_.handle); }

  void launch_all(std::span<const PlannedStep> steps, std::byte* workspace) {
    for (size_t i = 0; i < steps.size(); ++i) steps[i](*this, workspace, steps.subspan(i + 1));
  }

  /// Captures on a stream of its own, so that other threads may go on using this one.
  void capture(std::span<const PlannedStep> steps, std::byte* workspace, cudaGraph_t& graph) {
    OwnedStream recorder;
    create(recorder);
    const LaunchTarget target{recorder.handle, target_.overlap, target_.counters, &gpu_};
    const std::lock_guard lock(capture_mutex);
    check(cudaStreamBeginCapture(recorder.handle, cudaStreamCaptureModeRelaxed), "begin a capture");
    std::exception_ptr failure;
    capture_target_ = &target;
    try {
      launch_all(steps, workspace);
    } catch (...) {
      failure = std::current_exception();
    }
    capture_target_ = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(recorder.handle, &graph);
    if (failure) std::rethrow_exception(failure);
    check(ended, "end a capture");
  }

  Gpu& gpu_;
  OwnedStream own_;
  cudaStream_t stream_ = nullptr;
  Owned<void*, cudaFreeHost> fault_;
  Owned<void*, cudaFree> counters_;
  ForkSafeMutex mutex_;
};

std::vector<std::unique_ptr<DeviceRuntime>> find_gpus() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) fail(ErrorKind::runtime, "no NVIDIA driver was found");
  int count = 0;
  check(cudaGetDeviceCount(&count), "list the GPUs");
  std::vector<std::unique_ptr<DeviceRuntime>> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "describe a GPU");
    if (properties.major >= kAmpere) gpus.push_back(std::make_unique<Gpu>(ordinal, properties));
  }
  if (gpus.empty()) fail(ErrorKind::runtime, "no GPU has compute capability 8.0 or more");
  return gpus;
}

std::string features_of(const cudaDeviceProp& properties) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return fmt::format("compute capability {}.{}, driver for CUDA {}.{}", properties.major, properties.minor,
                     driver / 1000, driver % 1000 / 10);
}

const BackendRegistration registration("cuda", kernel_table(), find_gpus);

}  // namespace

KernelTable& kernel_table() {
  static auto* const table = new KernelTable;
  return *table;
}

const LaunchTarget& LaunchTarget::of(const Run& run) { return static_cast<Launcher&>(run.queue).target(); }

Gpu::Gpu(int ordinal, const cudaDeviceProp& properties)
    : DeviceRuntime({.id = fmt::format("cuda:{}", ordinal),
                     .name = properties.name,
                     .features = features_of(properties),
                     .total_memory = properties.totalGlobalMem,
                     .speed = static_cast<double>(properties.multiProcessorCount)},
                    cuda::kernel_table()),
      ordinal_(ordinal),
      multiprocessors_(properties.multiProcessorCount),
      shared_bytes_(static_cast<int>(properties.sharedMemPerBlockOptin)),
      is_hopper_(properties.major == kHopper && properties.minor == 0) {
  if (properties.major == kAmpere || !is_built_for_ampere()) return;
  // A later GPU then stands in for the smaller cards of Ampere and Ada.
  shared_bytes_ = std::min(shared_bytes_, 99 << 10);
  is_hopper_ = false;
}

std::byte* Gpu::allocate(size_t bytes) {
  const DeviceGuard guard(ordinal_);
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return static_cast<std::byte*>(data);
}

void Gpu::release(std::byte* data, size_t /*bytes*/) noexcept {
  const DeviceGuard guard(ordinal_);
  const std::lock_guard lock(capture_mutex);
  cudaDeviceSynchronize();
  cudaFree(data);
}

std::optional<size_t> Gpu::unallocated_bytes() {
  const DeviceGuard guard(ordinal_);
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure its memory");
  return free;
}

void Gpu::wait_until_idle() noexcept {
  const DeviceGuard guard(ordinal_);
  const std::lock_guard lock(capture_mutex);
  cudaDeviceSynchronize();
}

bool Gpu::reaches(const void* data) {
  const DeviceGuard guard(ordinal_);
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, data), "look at a pointer");
  return memory.devicePointer == data && (memory.type != cudaMemoryTypeDevice || memory.device == ordinal_);
}

std::unique_ptr<Queue> Gpu::make_queue(std::optional<uintptr_t> handle) {
  return std::make_unique<CudaQueue>(*this, handle);
}

int64_t Gpu::packed_row_bytes(DType dtype, int64_t columns) const {
  return ceil_div(columns, kSpanValues) * span_row_bytes(dtype);
}

void Gpu::allow_shared_memory(const void* kernel, int bytes, bool prefers_it) const {
  static std::mutex mutex;
  static std::set<std::pair<int, const void*>> allowed;
  const std::lock_guard lock(mutex);
  if (allowed.contains({ordinal_, kernel})) return;
  const DeviceGuard guard(ordinal_);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), "load a kernel");
  // Launches share a multiprocessor only if they divide its memory alike.
  if (prefers_it) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
          "load a kernel");
  }
  allowed.emplace(ordinal_, kernel);
}

}  // namespace frit::cuda
