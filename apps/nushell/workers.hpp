// Threads for calls. A call may wait for another, so there is always one free: an idle one, or else a new one.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace frit::nu {

/// It must last until the process ends.
class Workers {
 public:
  void start(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (idle_ == jobs_.size()) {
      std::thread(&Workers::work, this).detach();
      ++idle_;
    }
    jobs_.push_back(std::move(job));
    has_job_.notify_one();
  }

 private:
  [[noreturn]] void work() {
    for (std::unique_lock lock(mutex_);; ++idle_) {
      has_job_.wait(lock, [this] { return !jobs_.empty(); });
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --idle_;
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<std::function<void()>> jobs_;
  size_t idle_ = 0;
};

}  // namespace frit::nu
