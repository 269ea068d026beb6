#include "gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace frit::python {
namespace {

/// This thread's state, while it is inside a `ReleasedGil`.
thread_local PyThreadState* released_state = nullptr;

/// The threads that are inside one. The GIL orders the changes, so they need not be atomic as a whole.
std::atomic<int> released_threads = 0;
/// Those of them that will never leave it.
std::atomic<int> parked_threads = 0;

void count_released(int change) {
  released_threads.store(released_threads.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

void release_gil() {
  count_released(1);
  released_state = PyEval_SaveThread();
}

/// It needs a frame of its own: in a destructor's, unwinding would end in `std::terminate`.
[[gnu::noinline]] void restore_gil() {
  struct Watch {
    ~Watch() {
      if (!has_gil) park_thread();
    }
    bool has_gil = false;
  } watch;
  PyEval_RestoreThread(released_state);
  watch.has_gil = true;
  released_state = nullptr;
  count_released(-1);
}

/// A thread parks when its call ends, or at its next check for Ctrl-C. If one is slower, no destructor may run.
void await_busy_threads(int status, void* /*unused*/) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  const int own = released_state != nullptr ? 1 : 0;
  while (released_threads > parked_threads + own) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::fflush(nullptr);
      _exit(status);
    }
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

ReleasedGil::ReleasedGil() { release_gil(); }

ReleasedGil::~ReleasedGil() { restore_gil(); }

HeldGil::HeldGil() : was_released_(released_state != nullptr) {
  if (was_released_) {
    restore_gil();
  } else {
    before_ = enter_python(PyGILState_Ensure);
  }
}

HeldGil::~HeldGil() {
  if (was_released_) {
    release_gil();
  } else {
    PyGILState_Release(before_);
  }
}

void park_thread() {
  if (released_state != nullptr) ++parked_threads;
  for (;;) pause();
}

void guard_exit() {
  // Handlers run from the last to the first, so this one is added as late as can be.
  Py_AtExit([] { on_exit(await_busy_threads, nullptr); });
  pthread_atfork(nullptr, nullptr, [] { released_threads = parked_threads = 0; });
}

}  // namespace frit::python
