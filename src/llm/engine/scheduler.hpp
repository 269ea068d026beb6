#pragma once

#include <deque>

#include "llm/engine/job_pass.hpp"

namespace frit::llm {

/// The generation loop: continuous batching with chunked prefill. Jobs start in the order that they came. When pages
/// run out the newest is set aside, so the oldest always gets on. One thread at a time uses it.
class Scheduler {
 public:
  /// `cache` has what `options` says of the cache, and the rest.
  Scheduler(const Model& model, const EngineOptions& options, CacheOptions cache);

  void add(std::shared_ptr<Job> job);
  /// Drops the jobs that have ended outside a step, as by being cancelled.
  void sweep();
  /// An error ends the jobs that it concerns. Only what `progress` throws, or its cancelling, comes out of here, and
  /// then the jobs can go on. By `before_sending` the counts are up to date, and no reader has the step's tokens yet.
  void step(const Progress& progress, const std::function<void()>& before_sending = {});
  void fail_all(const std::exception_ptr& error);

  bool is_idle() const { return running_.empty() && waiting_.empty(); }
  EngineStats stats() const;
  Runner& runner() { return *runner_; }

 private:
  void publish(Job& job);
  void release(Job& job);
  void drop_ended();
  void set_aside_newest();
  /// False if some had to be set aside.
  bool reserve_pages();
  bool admit_next(std::span<const Work> works);
  int64_t chunk_tokens(const Job& job, int64_t budget) const;
  std::vector<Work> schedule();
  void add_drafts(std::span<Work> works, const Progress& progress);
  bool run(std::span<const Work> works, const Progress& progress);
  void advance(std::span<Work> works, const Progress& progress);
  void recover(const Error& error);

  int64_t step_tokens_;
  /// As `Runner` has it, for `reproducible`.
  int64_t fixed_prompt_tokens_;
  std::optional<Runner> runner_;
  std::optional<Drafter> drafter_;
  /// The oldest first.
  std::vector<std::shared_ptr<Job>> running_;
  std::deque<std::shared_ptr<Job>> waiting_;
  /// It comes down when a step runs out of memory, until there is nothing left to do.
  int64_t most_running_;
  EngineStats stats_;
};

}  // namespace frit::llm
