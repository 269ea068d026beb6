// CUDA's errors, handles and libraries. The NCCL transport uses these too.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "core/fail.hpp"

namespace frit::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::memory : ErrorKind::runtime, "CUDA could not {}: {}", action,
       cudaGetErrorString(status));
}

/// Makes a device current, and puts back the one that the program had.
class DeviceGuard {
 public:
  explicit DeviceGuard(int ordinal) noexcept {
    if (cudaGetDevice(&before_) != cudaSuccess || before_ == ordinal) {
      before_ = -1;
    } else {
      cudaSetDevice(ordinal);
    }
  }
  ~DeviceGuard() {
    if (before_ >= 0) cudaSetDevice(before_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int before_ = -1;
};

/// A handle that CUDA made, and the function that destroys it.
template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Owned {
  Owned() = default;
  ~Owned() {
    if (handle != nullptr) Destroy(handle);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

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

}  // namespace frit::cuda
