#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "frit/export.h"

namespace frit {

class DeviceRuntime;

/// The bytes that frit holds on one device.
struct MemoryUse {
  size_t in_use = 0;    ///< by live tensors
  size_t reserved = 0;  ///< in use, or cached for reuse
  size_t peak = 0;      ///< the most that was ever reserved
  size_t limit = 0;     ///< an allocation that would pass it fails
};

/// The bytes that `load` and `save` have moved between files and one GPU.
struct FileTraffic {
  size_t direct = 0;  ///< the GPU read or wrote the file's own pages
  size_t staged = 0;  ///< they were copied through other host memory
};

/// A device that falls short of these is refused, and "auto" passes over it.
struct DeviceNeeds {
  bool subnormals = false;  ///< arithmetic is sure to keep them
  bool f64 = false;
};

/// A place where tensors live and operators run. Cheap to copy.
class FRIT_API Device {
 public:
  /// The default device: `FRIT_DEVICE` if that is set, else the CPU.
  Device();
  /// "cpu", "cuda:0", "cuda" (the first), "vulkan:0", "d0" or "i0" (Vulkan's first discrete or integrated GPU), or
  /// "auto" (the fastest GPU, else the CPU).
  Device(std::string_view id, const DeviceNeeds& needs = {});
  Device(const char* id) : Device(std::string_view(id)) {}
  Device(const std::string& id) : Device(std::string_view(id)) {}
  explicit Device(DeviceRuntime& runtime) : runtime_(&runtime) {}
  static Device cpu();

  const std::string& id() const;
  /// The maker's name for it.
  const std::string& name() const;
  /// What its kernels are built on: the vector instructions, or the compute capability.
  const std::string& features() const;
  bool is_cpu() const;
  /// Whether arithmetic is sure to keep subnormal numbers. Transfers and copies always do.
  bool keeps_subnormals() const;
  size_t total_memory() const;

  MemoryUse memory() const;
  FileTraffic file_traffic() const;
  void set_memory_limit(size_t bytes) const;
  /// Gives cached memory back to the system.
  void trim() const;

  DeviceRuntime& runtime() const { return *runtime_; }
  bool operator==(const Device&) const = default;

 private:
  DeviceRuntime* runtime_;
};

/// Every usable device, the CPU first. This loads each backend's module.
FRIT_API std::vector<Device> devices();

struct AbsentBackend {
  std::string name;
  std::string reason;
};

/// The backends that offer no device here, and why.
FRIT_API std::vector<AbsentBackend> absent_backends();

/// The threads that CPU operators use. The default is what the affinity mask and the container allow.
FRIT_API int thread_count();
FRIT_API void set_thread_count(int count);

FRIT_API std::string_view version();

}  // namespace frit
