#pragma once

#include <atomic>
#include <cstdint>

#include "frit/export.h"

namespace frit {

/// A mutex that a forked child finds unlocked, whichever of its parent's threads held it.
class FRIT_API ForkSafeMutex {
 public:
  void lock() {
    uint32_t unlocked = 0;
    if (!word_.compare_exchange_strong(unlocked, process_mark)) lock_contended();
  }
  void unlock() {
    if ((word_.exchange(0) & kAwaited) != 0) wake_one();
  }

 private:
  static constexpr uint32_t kAwaited = 1;

  // Neither may be inline. libstdc++ counts waiters in a table of which each shared library has its own copy, so a
  // backend's module would see no waiter to wake.
  void lock_contended();
  void wake_one();

  /// An even number that differs from that of each ancestor of this process.
  static uint32_t process_mark;
  static const int fork_handler;
  /// 0, or the mark of the process that holds it, with `kAwaited` if a thread may be asleep.
  std::atomic<uint32_t> word_ = 0;
};

}  // namespace frit
