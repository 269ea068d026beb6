// What a backend provides: devices, queues and kernels.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/runtime/fork_safe_mutex.hpp"
#include "core/runtime/pool.hpp"
#include "core/tensor/storage.hpp"
#include "frit/schema.hpp"

namespace frit {

class Queue;
struct Run;

/// One kernel launch. It holds its tensors, which keeps them alive.
using Step = std::function<void(const Run&)>;

/// A step in its place in a plan or a graph.
struct PlannedStep {
  void operator()(Queue& queue, std::byte* workspace, std::span<const PlannedStep> later = {}) const;

  Step step;
  /// The operator that the program called, which the step's faults name.
  const Schema* called;
};

/// A random kernel's seed is `value`, plus the word at `offset` in the device's memory if there is one. That word
/// changes between the replays of a graph.
struct Seed {
  uint64_t value = 0;
  const uint64_t* offset = nullptr;
};

/// What a step learns only when its plan runs.
struct Run {
  Queue& queue;
  std::byte* workspace;
  const Schema* called;
  /// The steps that follow this one, if its queue tells of them.
  std::span<const PlannedStep> later;

  /// The tensor's address; null for an absent one.
  template <class T = std::byte>
  T* data(const Tensor& tensor) const {
    return reinterpret_cast<T*>(address(TensorAccess::storage(tensor), TensorAccess::offset(tensor)));
  }
  std::byte* data(const Place& place) const { return address(place.storage.get(), place.offset); }

 private:
  std::byte* address(const Storage* storage, int64_t offset) const {
    if (storage == nullptr) return nullptr;
    std::byte* base = storage->in_workspace ? workspace : storage->data;
    return base == nullptr ? nullptr : base + offset;
  }
};

inline void PlannedStep::operator()(Queue& queue, std::byte* workspace, std::span<const PlannedStep> later) const {
  step({queue, workspace, called, later});
}

/// A compute shader that a package brings, with its block of arguments and the memory that it touches.
struct ShaderLaunch {
  std::span<const uint32_t> code;
  std::span<const std::byte> arguments;
  int64_t groups;
  std::vector<Extent> reads{};
  std::vector<Extent> writes{};
};

/// The backend's side of a stream.
class FRIT_API Queue {
 public:
  virtual ~Queue() = default;

  /// No other thread's steps come between these.
  virtual void run(std::span<const PlannedStep> steps, std::byte* workspace) = 0;
  /// A function that does the same as `run`, as one unit. The steps outlive it.
  virtual std::function<void()> instantiate(std::span<const PlannedStep> steps, std::byte* workspace) = 0;
  /// For a step that was given no seed, at most once. It differs on each run of the step, and on each replay.
  virtual Seed fresh_seed();

  /// Returns as soon as `host` may be reused.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  /// Returns when the bytes have arrived.
  virtual void download(void* host, const void* device, size_t bytes) = 0;

  virtual void wait() = 0;
  /// `other` belongs to the same device.
  virtual void wait_for(Queue& other) = 0;
  /// The driver's own name for it.
  virtual uintptr_t handle() const { return 0; }
  /// The error word, at an address that kernels can write to.
  virtual int64_t* fault_word() = 0;
  /// Reads and clears the error word. On the CPU, each thread takes the faults of the steps that it ran.
  virtual int64_t take_fault() = 0;

  // How the step of a package's kernel does its work. Each backend offers one of these.

  /// The driver's stream to launch on, which is another one while a graph is built.
  virtual void* launch_stream() const;
  virtual void run_tasks(int64_t count, void (*task)(void* state, int64_t index), void* state);
  virtual void dispatch(const ShaderLaunch& launch);
};

struct KernelEntry {
  /// Of the operator's principal field.
  DTypeSet dtypes;
  /// Records the kernel's steps, or returns false to leave this call to the decomposition.
  std::function<bool(const void* arguments, PlanBuilder& plan)> plan;
};
using KernelTable = std::unordered_map<const Schema*, KernelEntry>;

/// `plan` takes an `Op` where `KernelEntry::plan` takes any arguments. The kernel of an operator that is left
/// out is never mentioned, so the compiler and the linker drop it.
template <class Op, class Planner>
void enter_kernel(KernelTable& table, DTypeSet dtypes, Planner plan) {
  if constexpr (Op::is_built) {
    table[&Op::schema] = {
        dtypes, [plan](const void* op, PlanBuilder& builder) { return plan(*static_cast<const Op*>(op), builder); }};
  }
}

/// A static object of this type enters one kernel in a backend's table.
template <class Op, KernelTable& (*Table)()>
struct KernelRegistration {
  KernelRegistration(DTypeSet dtypes, bool (*plan)(const Op&, PlanBuilder&)) {
    enter_kernel<Op>(Table(), dtypes, plan);
  }
};

struct DeviceInfo {
  std::string id;
  std::string name;
  std::string features;
  size_t total_memory = 0;
  /// Host memory, and work that is done by the time it has been enqueued.
  bool is_cpu = false;
  /// `auto` picks the device with the highest. 0 is for the CPU, and below that a device is never picked.
  double speed = 0;
  /// Another id, such as "d0".
  std::string alias{};
  bool has_f64 = true;
  bool keeps_subnormals = true;
  /// Its driver pins imported pages for writing. That copies the pages of a private mapping, which is slower than
  /// staging them, and Linux refuses it for a shared mapping of a file on disk.
  bool pins_imports = true;
};

/// Host memory as a device reaches it, for as long as `owner` lives.
struct Imported {
  std::byte* data = nullptr;
  std::shared_ptr<const void> owner{};
};

/// The backend's side of a device. It lives until the process ends.
class FRIT_API DeviceRuntime {
 public:
  DeviceRuntime(DeviceInfo info, const KernelTable& kernels)
      : info_(std::move(info)), kernels_(kernels), pool_(*this, info_.total_memory) {}
  virtual ~DeviceRuntime() = default;

  /// Memory aligned to 256 bytes, or null if there is none left.
  virtual std::byte* allocate(size_t bytes) = 0;
  /// Waits for any work that may still use the memory.
  virtual void release(std::byte* data, size_t bytes) noexcept = 0;
  /// What other programs leave to `allocate`, if the driver says.
  virtual std::optional<size_t> unallocated_bytes() { return std::nullopt; }
  /// Waits for the work of every stream, frit's or not.
  virtual void wait_until_idle() noexcept = 0;
  /// With a handle, the queue uses that stream of the driver's, which it does not own.
  virtual std::unique_ptr<Queue> make_queue(std::optional<uintptr_t> handle) = 0;
  /// One row's share of a packed panel.
  virtual int64_t packed_row_bytes(DType dtype, int64_t columns) const = 0;
  /// Whether a caller's pointer may be memory that kernels here can reach.
  virtual bool reaches(const void* /*data*/) { return info_.is_cpu; }
  /// Lets kernels use mapped pages, which the given owner keeps mapped. The address is null if they cannot.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps it
  virtual Imported import_host(void* /*host*/, size_t /*bytes*/, std::shared_ptr<const void> /*owner*/) { return {}; }

  const DeviceInfo& info() const { return info_; }
  std::string_view backend() const { return std::string_view(info_.id).substr(0, info_.id.find(':')); }
  const KernelTable& kernel_table() const { return kernels_; }
  Pool& pool() { return pool_; }
  /// The stream that all threads share unless they choose another.
  const Stream& shared_stream();

  std::atomic<size_t> direct_file_bytes = 0;
  std::atomic<size_t> staged_file_bytes = 0;
  /// The error word of a stream that ended without reporting it. The shared stream reports it instead.
  std::atomic<int64_t> inherited_fault = 0;

 private:
  DeviceInfo info_;
  const KernelTable& kernels_;
  Pool pool_;
  std::once_flag stream_made_;
  std::optional<Stream> stream_;
  /// Asking this is quicker than asking the flag.
  std::atomic<bool> has_stream_ = false;
};

/// Lists a backend's devices, or throws the reason why it has none.
using DeviceFinder = std::vector<std::unique_ptr<DeviceRuntime>> (*)();

/// A static object of this type announces a backend, when the library or the backend's module is loaded.
struct FRIT_API BackendRegistration {
  BackendRegistration(const char* name, const KernelTable& kernels, DeviceFinder find_devices);
};

/// The kernels of each backend that this build has, whether or not it has a device.
std::map<std::string, const KernelTable*> backend_kernels();

}  // namespace frit
