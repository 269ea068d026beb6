#include "core/runtime/fork_safe_mutex.hpp"

#include <pthread.h>

namespace frit {

uint32_t ForkSafeMutex::process_mark = 2;
const int ForkSafeMutex::fork_handler = pthread_atfork(nullptr, nullptr, [] { process_mark += 2; });

void ForkSafeMutex::lock_contended() {
  const uint32_t held = process_mark | kAwaited;
  while ((word_.exchange(held) | kAwaited) == held) word_.wait(held);
}

void ForkSafeMutex::wake_one() { word_.notify_one(); }

}  // namespace frit
