// CUDA's errors, handles and libraries. The NCCL transport uses these too.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <utility>

#include "core/fail.hpp"

namespace frit::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::memory : ErrorKind::runtime, "CUDA could not {}: {}", action,
       cudaGetErrorString(status));
}

/// A handle that CUDA made, and the function that destroys it.
template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Owned {
  Owned() = default;
  ~Owned() { reset(); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  /// An owner calls this while its device is current.
  void reset() {
    if (handle != nullptr) Destroy(std::exchange(handle, nullptr));
  }

  Handle handle = nullptr;
};
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

inline void create(OwnedStream& stream) {
  check(cudaStreamCreateWithFlags(&stream.handle, cudaStreamNonBlocking), "create a stream");
}

/// Makes later work on `stream` wait for the work now on `leader`.
inline void follow(cudaStream_t stream, cudaStream_t leader) {
  Owned<cudaEvent_t, cudaEventDestroy> event;
  check(cudaEventCreateWithFlags(&event.handle, cudaEventDisableTiming), "create an event");
  check(cudaEventRecord(event.handle, leader), "record an event");
  check(cudaStreamWaitEvent(stream, event.handle), "wait for another stream");
}

/// One of NVIDIA's large libraries, opened by name so that frit starts without it.
class ToolkitLibrary {
 public:
  ToolkitLibrary(const std::string& file, const char* what_needs) : file_(file) {
    for (const char* folder : {"", FRIT_CUDA_LIBRARY_DIR "/", "/usr/local/cuda/lib64/"}) {
      if (handle_ == nullptr) handle_ = dlopen((folder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (handle_ != nullptr) return;
    fail(ErrorKind::runtime, "{} {}, which was not found: add its folder to LD_LIBRARY_PATH", what_needs, file);
  }

  void* function(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) fail(ErrorKind::runtime, "{} has no function {}", file_, name);
    return found;
  }

 private:
  std::string file_;
  void* handle_ = nullptr;
};

/// Makes a device current, and puts back the context that the thread had. On a thread with none, nearly every call of
/// CUDA's runtime opens one on GPU 0, and so does `cudaSetDevice(0)`. So every call is made under a guard, and the
/// guard asks the driver.
class DeviceGuard {
 public:
  explicit DeviceGuard(int ordinal) noexcept {
    CUdevice current = -1;
    driver().get_context(&before_);
    if (before_ != nullptr && driver().get_device(&current) == CUDA_SUCCESS && current == ordinal) return;
    // To the runtime, having no context already means GPU 0. Keeping that one spares later calls the switch.
    restores_ = before_ != nullptr || ordinal != 0;
    cudaSetDevice(ordinal);
  }
  ~DeviceGuard() {
    if (restores_) driver().set_context(before_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  struct Driver {
    CUresult (*get_device)(CUdevice*);
    CUresult (*get_context)(CUcontext*);
    CUresult (*set_context)(CUcontext);
  };

  /// A device has been found, so the driver is there.
  static const Driver& driver() {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    static const Driver found{reinterpret_cast<decltype(Driver::get_device)>(dlsym(library, "cuCtxGetDevice")),
                              reinterpret_cast<decltype(Driver::get_context)>(dlsym(library, "cuCtxGetCurrent")),
                              reinterpret_cast<decltype(Driver::set_context)>(dlsym(library, "cuCtxSetCurrent"))};
    return found;
  }

  CUcontext before_ = nullptr;
  bool restores_ = false;
};

}  // namespace frit::cuda
