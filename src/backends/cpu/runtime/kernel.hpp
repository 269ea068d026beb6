// What every CPU kernel file uses.
#pragma once

#include "core/integers.hpp"
#include "cpu/runtime/threads.hpp"
#include "kernels/binding.hpp"
#include "ops/staging.hpp"

namespace frit::cpu {

using kernels::Floats;
using kernels::Rows;

KernelTable& kernel_table();

template <class Op>
using Kernel = KernelRegistration<Op, kernel_table>;

/// About this many elements make a task that is worth handing to another thread.
inline constexpr int64_t kTaskElements = 16384;

/// Calls `body(first, last, worker)` for ranges of items that are tasks of a worthwhile size. Long ranges keep the
/// prefetchers going, and many of them keep the threads even.
template <class Body>
void for_each_range(int64_t items, int64_t elements_each, int workers, const Body& body) {
  constexpr int64_t kTasksEach = 32;
  const int64_t per_task =
      std::max(ceil_div(kTaskElements, std::max<int64_t>(elements_each, 1)), items / (kTasksEach * workers));
  parallel_for(ceil_div(items, per_task), workers, [&](int64_t task, int worker) {
    body(task * per_task, std::min(items, (task + 1) * per_task), worker);
  });
}

/// Calls `body(item, worker)` for every item.
template <class Body>
void for_each_item(int64_t items, int64_t elements_each, int workers, const Body& body) {
  for_each_range(items, elements_each, workers, [&](int64_t first, int64_t last, int worker) {
    for (int64_t item = first; item < last; ++item) body(item, worker);
  });
}

/// The threads that a step will use, and a stretch of workspace for each.
class Workers {
 public:
  Workers(PlanBuilder& plan, int64_t tasks, int64_t floats_each)
      : count_(static_cast<int>(std::clamp<int64_t>(tasks, 1, thread_count()))),
        stride_(round_up(floats_each, kWorkspaceAlignment)),
        scratch_(plan.temporary({count_, stride_}, DType::f32)) {}

  int count() const { return count_; }
  template <class T = float>
  T* scratch(const Run& run, int worker) const {
    return reinterpret_cast<T*>(run.data<float>(scratch_) + worker * stride_);
  }

 private:
  int count_;
  int64_t stride_;
  Tensor scratch_;
};

}  // namespace frit::cpu
