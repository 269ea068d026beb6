#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "frit/engine.hpp"

namespace frit::llm {

/// Carries an answer from the thread that makes it to those that read it. Once it has ended, it takes no more.
class Channel {
 public:
  /// Appends a part, whose `finish`, `stop` and `usage` replace those before.
  void push(const Answer& part);
  void fail(std::exception_ptr error);
  void cancel();

  bool has_ended() const { return has_ended_; }
  /// Whether `take` has anything to say.
  bool is_ready() const;
  /// False if the time runs out before it is ready or, with `for_end`, has ended.
  bool wait(bool for_end, std::chrono::milliseconds time) const;
  void when_ready(std::function<void()> callback);
  /// What is new since the last call, which is none after the end. Once the text before an error is taken, it throws.
  std::optional<Answer> take();
  /// All that there is so far, or the error.
  Answer whole() const;
  Finish finish() const;

 private:
  void announce(std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<std::function<void()>> callbacks_;
  Answer whole_;
  Answer new_part_;
  bool has_new_part_ = false;
  std::atomic<bool> has_ended_ = false;
  std::exception_ptr error_;
};

}  // namespace frit::llm
