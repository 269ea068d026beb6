// NCCL's kernels wait for their peers without limit, and in a graph no host code runs beside them. So tiny kernels
// before and after them signal to a thread, which aborts the communicator when they take too long.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "cuda/runtime/toolkit.hpp"

namespace frit::nccl {

class Watchdog {
 public:
  /// `cancel` is called at most once, on the watchdog's thread.
  explicit Watchdog(std::function<void()> cancel);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// The stream's work between these two may take `seconds`. After an abort, the second sets the error word, if
  /// given, to `fault`.
  void arm(cudaStream_t stream, double seconds) const;
  void disarm(cudaStream_t stream, int64_t* error_word, int64_t fault) const;

  void trip() noexcept;
  bool has_tripped() const;

 private:
  struct Signals;

  Signals& signals() const { return *static_cast<Signals*>(memory_.handle); }
  void watch(const std::function<void()>& cancel);

  cuda::Owned<void*, cudaFreeHost> memory_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace frit::nccl
