// What every CPU kernel file uses.
#pragma once

#include "core/integers.hpp"
#include "cpu/threads.hpp"
#include "ops/staging.hpp"
#include "shared/binding.hpp"

namespace frit::cpu {

using shared::Floats;
using shared::Rows;

KernelTable& kernels();

template <class Op>
using Kernel = KernelRegistration<Op, kernels>;

/// About this many elements make a task that is worth handing to another thread.
inline constexpr int64_t kTaskElements = 16384;

/// Calls `body(item, worker)` for every item, in tasks of a worthwhile size.
template <class Body>
void for_each_item(int64_t items, int64_t elements_each, int workers, const Body& body) {
  const int64_t per_task = ceil_div(kTaskElements, std::max<int64_t>(elements_each, 1));
  parallel_for(ceil_div(items, per_task), workers, [&](int64_t task, int worker) {
    const int64_t last = std::min(items, (task + 1) * per_task);
    for (int64_t item = task * per_task; item < last; ++item) body(item, worker);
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
  float* scratch(const Run& run, int worker) const { return run.data<float>(scratch_) + worker * stride_; }

 private:
  int count_;
  int64_t stride_;
  Tensor scratch_;
};

}  // namespace frit::cpu
