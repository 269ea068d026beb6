#include "llm/engine/worker.hpp"

#include <cstdlib>

#include "core/fail.hpp"
#include "io/file.hpp"

namespace frit::llm {
namespace {

/// A step uses static objects of frit and of drivers, so the threads must stop before the process destroys those.
void close_at_exit(const std::shared_ptr<Worker>& worker) {
  static auto& mutex = *new std::mutex;
  static auto& workers = *new std::vector<std::weak_ptr<Worker>>;
  static const int registered = std::atexit([] {
    std::unique_lock lock(mutex);
    for (const auto& each : std::vector(std::exchange(workers, {}))) {
      if (const auto open = each.lock(); open && !open->is_in_forked_child()) open->close();
    }
  });
  if (registered != 0) fail(ErrorKind::runtime, "cannot have the engine stopped at exit");
  const std::lock_guard lock(mutex);
  std::erase_if(workers, [&](const auto& each) {
    return each.expired() || !(each.owner_before(worker) || worker.owner_before(each));
  });
  workers.push_back(worker);
}

}  // namespace

Worker::Worker(const Model& shared_model, const EngineOptions& options)
    : model(shared_model),
      has_thread(options.background && !model.state().ranks.is_split()),
      scheduler_(model, options,
                 {options.context, options.cache_dtype, options.cache_bytes, std::nullopt, /*keeps_prefixes=*/true}),
      stats_(scheduler_.stats()) {
  context = scheduler_.runner().pool.context();
}

void Worker::add(std::span<const std::shared_ptr<Job>> jobs) {
  if (is_in_forked_child()) fail(ErrorKind::runtime, "an engine cannot be used after fork: make a new one");
  if (has_thread) close_at_exit(shared_from_this());
  std::thread earlier;
  {
    const std::lock_guard lock(mutex_);
    if (is_closed_) fail(ErrorKind::runtime, "the engine has stopped, as the process is ending");
    if (has_thread && !is_working_) {
      try {
        earlier = std::exchange(thread_, std::thread([self = shared_from_this()] { self->work(); }));
      } catch (const std::system_error& error) {
        fail(ErrorKind::runtime, "cannot start the engine's thread: {}", error.what());
      }
      is_working_ = true;
    }
    arrivals_.insert(arrivals_.end(), jobs.begin(), jobs.end());
  }
  if (earlier.joinable()) earlier.join();
}

void Worker::sweep_soon() {
  const std::lock_guard lock(mutex_);
  needs_sweep_ = true;
}

EngineStats Worker::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats now = stats_;
  now.waiting += std::ssize(arrivals_);
  return now;
}

bool Worker::step(const Progress& progress) {
  const std::lock_guard step_lock(stepping_);
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Job>> arrived = std::exchange(arrivals_, {});
  const bool sweeps = std::exchange(needs_sweep_, false);
  stats_.waiting += std::ssize(arrived);
  lock.unlock();
  for (const auto& job : arrived) scheduler_.add(job);
  if (sweeps) scheduler_.sweep();
  const bool has_work = !scheduler_.is_idle();
  const auto count = [this] {
    const std::lock_guard stats_lock(mutex_);
    stats_ = scheduler_.stats();
  };
  if (has_work) scheduler_.step(progress, count);
  count();
  return has_work;
}

void Worker::work() {
  const Progress is_wanted = [this](auto&&...) { return !is_closed_; };
  for (;;) {
    bool has_work = true;
    try {
      has_work = step(is_wanted);
    } catch (...) {
      const std::lock_guard lock(stepping_);
      scheduler_.fail_all(std::current_exception());
    }
    const std::lock_guard lock(mutex_);
    is_working_ = !is_closed_ && (has_work || !arrivals_.empty());
    if (!is_working_) return;
  }
}

void Worker::await(const Channel& channel, bool for_end, const Progress& progress) {
  constexpr std::chrono::milliseconds kPatience(50);
  while (!(for_end ? channel.has_ended() : channel.is_ready())) {
    if (is_in_forked_child() || is_closed_) fail(ErrorKind::runtime, "the engine's process has forked or is ending");
    io::report(progress, "generating", 0, 0);
    if (has_thread) {
      channel.wait(for_end, kPatience);
    } else {
      step(progress);
    }
  }
}

void Worker::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  std::thread last = std::move(thread_);
  lock.unlock();
  if (!last.joinable()) return;
  // A callback may drop the last request.
  if (last.get_id() == std::this_thread::get_id()) return last.detach();
  last.join();
}

}  // namespace frit::llm
