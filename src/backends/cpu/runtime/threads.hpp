#pragma once

#include <cstdint>

namespace frit::cpu {

inline constexpr int kCacheLine = 64;

using TaskFunction = void (*)(const void* context, int64_t task, int worker);

void run_tasks(int64_t tasks, int workers, TaskFunction function, const void* context);

/// Calls `body(task, worker)` once for every task, on up to `workers` threads of which the caller is number 0.
/// Threads take tasks as they become free, so a result must not depend on the worker. `body` must not throw.
template <class Body>
void parallel_for(int64_t tasks, int workers, const Body& body) {
  if (tasks > 1 && workers > 1) {
    const auto call = [](const void* context, int64_t task, int worker) {
      (*static_cast<const Body*>(context))(task, worker);
    };
    return run_tasks(tasks, workers, call, &body);
  }
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

}  // namespace frit::cpu
