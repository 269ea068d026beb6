// The thread pool. Workers spin between jobs, because a decode step is hundreds of short ones, and sleep when no job
// comes. The caller works too, and never waits for a worker that has yet to wake.
#include "cpu/runtime/threads.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

namespace frit::cpu {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr int kPausesPerCheck = 128;

class Pool {
 public:
  /// False if another thread has the pool.
  bool run(int64_t tasks, int workers, TaskFunction function, const void* context) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    hire(workers);
    job_ = {tasks, workers, function, context};
    next_task_ = 0;
    open_ = true;
    ++epoch_;
    epoch_.notify_all();
    work(0);
    open_ = false;
    for (int pauses = 1; inside_ != 0; ++pauses) {
      if (pauses % kPausesPerCheck == 0) std::this_thread::yield();
      hwy::Pause();
    }
    return true;
  }

 private:
  struct Job {
    int64_t tasks;
    int workers;
    TaskFunction function;
    const void* context;
  };

  void hire(int workers) {
    if (threads_ >= workers || refused_) return;
    // Workers inherit this mask, which leaves signals to the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; threads_ < workers; ++threads_) std::thread(&Pool::serve, this, threads_).detach();
    } catch (const std::exception&) {
      refused_ = true;  // The threads that there are will do all the tasks.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void work(int worker) {
    const Job job = job_;
    for (int64_t task = next_task_++; task < job.tasks; task = next_task_++) job.function(job.context, task, worker);
  }

  void await_job(uint32_t seen) const {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int pauses = 1; epoch_ == seen; ++pauses) {
      hwy::Pause();
      if (pauses % kPausesPerCheck != 0) continue;
      if (std::chrono::steady_clock::now() > deadline) return epoch_.wait(seen);
      std::this_thread::yield();
    }
  }

  [[noreturn]] void serve(int worker) {
    for (;;) {
      const uint32_t seen = epoch_;
      ++inside_;
      if (open_ && worker < job_.workers) work(worker);
      --inside_;
      await_job(seen);
    }
  }

  std::mutex mutex_;
  int threads_ = 1;
  bool refused_ = false;
  /// Written only while it is closed and no worker is inside.
  Job job_{};
  alignas(kCacheLine) std::atomic<uint32_t> epoch_ = 0;
  std::atomic<bool> open_ = false;
  alignas(kCacheLine) std::atomic<int64_t> next_task_ = 0;
  alignas(kCacheLine) std::atomic<int> inside_ = 0;
};

/// Never destroyed, as its threads never end. A forked child has none of them, and starts afresh.
Pool& pool() {
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

void run_tasks(int64_t tasks, int workers, TaskFunction function, const void* context) {
  if (pool().run(tasks, workers, function, context)) return;
  for (int64_t task = 0; task < tasks; ++task) function(context, task, 0);
}

}  // namespace frit::cpu
