#include <chrono>

#include "nccl/watchdog.hpp"

namespace frit::nccl {
namespace {

__global__ void set_word(volatile int64_t* word, int64_t value) { *word = value; }

__global__ void end_watch(volatile int64_t* allowance, const volatile int64_t* tripped, int64_t* error_word,
                          int64_t fault) {
  *allowance = 0;
  if (*tripped != 0 && error_word != nullptr) *error_word = fault;
}

}  // namespace

/// In host memory that the GPU reaches.
struct Watchdog::Signals {
  /// The milliseconds that the present work may take, negated once the thread has seen them, and 0 between works.
  int64_t allowance;
  int64_t tripped;
};

Watchdog::Watchdog(std::function<void()> cancel) {
  cuda::check(cudaHostAlloc(&memory_.handle, sizeof(Signals), cudaHostAllocMapped), "allocate a watchdog's signals");
  signals() = {};
  // Loading a kernel later could wait for one of NCCL's that is stuck.
  cudaFuncAttributes ignored{};
  cuda::check(cudaFuncGetAttributes(&ignored, set_word), "load a kernel");
  cuda::check(cudaFuncGetAttributes(&ignored, end_watch), "load a kernel");
  thread_ = std::thread([this, cancel = std::move(cancel)] { watch(cancel); });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  woken_.notify_all();
  thread_.join();
}

void Watchdog::arm(cudaStream_t stream, double seconds) const {
  constexpr double kLongest = 1e9;
  set_word<<<1, 1, 0, stream>>>(&signals().allowance, 1 + static_cast<int64_t>(1000 * std::min(seconds, kLongest)));
}

void Watchdog::disarm(cudaStream_t stream, int64_t* error_word, int64_t fault) const {
  end_watch<<<1, 1, 0, stream>>>(&signals().allowance, &signals().tripped, error_word, fault);
  cuda::check(cudaGetLastError(), "launch a kernel");
}

void Watchdog::trip() noexcept { __atomic_store_n(&signals().tripped, 1, __ATOMIC_SEQ_CST); }

bool Watchdog::has_tripped() const { return __atomic_load_n(&signals().tripped, __ATOMIC_SEQ_CST) != 0; }

void Watchdog::watch(const std::function<void()>& cancel) {
  using std::chrono::milliseconds, std::chrono::steady_clock;
  constexpr milliseconds kInterval(50);
  steady_clock::time_point deadline;
  std::unique_lock lock(mutex_);
  while (!has_tripped() && !woken_.wait_for(lock, kInterval, [this] { return is_ending_; })) {
    int64_t allowance = __atomic_load_n(&signals().allowance, __ATOMIC_SEQ_CST);
    if (allowance < 0 && steady_clock::now() > deadline) trip();
    if (allowance <= 0) continue;
    deadline = steady_clock::now() + milliseconds(allowance);
    __atomic_compare_exchange_n(&signals().allowance, &allowance, -allowance, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
  }
  lock.unlock();
  if (has_tripped()) cancel();
}

}  // namespace frit::nccl
