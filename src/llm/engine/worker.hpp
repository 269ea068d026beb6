#pragma once

#include <unistd.h>

#include <thread>

#include "llm/engine/scheduler.hpp"

namespace frit::llm {

/// Lets threads share a scheduler. If it has a thread of its own, that lives for as long as there is work.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(const Model& model, const EngineOptions& options);

  void add(std::span<const std::shared_ptr<Job>> jobs);
  /// After some were cancelled.
  void sweep_soon();
  /// False if there is nothing to do.
  bool step(const Progress& progress);
  /// Returns once the channel is ready or, with `for_end`, has ended. Without a thread, the caller makes the steps.
  void await(const Channel& channel, bool for_end, const Progress& progress);
  /// Stops the thread, for good.
  void close();
  EngineStats stats() const;
  bool is_in_forked_child() const { return getpid() != creator_; }

  const Model model;
  const bool has_thread;
  int64_t context;

 private:
  void work();

  /// Whoever makes a step holds it.
  std::mutex stepping_;
  Scheduler scheduler_;
  /// For the rest.
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Job>> arrivals_;
  bool needs_sweep_ = false;
  bool is_working_ = false;
  std::atomic<bool> is_closed_ = false;
  EngineStats stats_;
  std::thread thread_;
  pid_t creator_ = getpid();
};

}  // namespace frit::llm
