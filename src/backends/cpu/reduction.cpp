// Reductions. One thread owns each result, and goes through its row in stretches.
#include "ops/reduction/reduction.hpp"

#include "cpu/kernel.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

constexpr int64_t kStretch = 2048;

struct Total {
  double sum = 0;

  void add(const float* x, int64_t count, int64_t /*first*/) { sum += sum_row(x, count); }
  void store(const Run& run, const Tensor& y, int64_t row) const {
    shared::floats(run, y).set(row, static_cast<float>(sum));
  }
};

struct Largest {
  float value = -shared::kInfinity;
  int64_t index = 0;

  void add(const float* x, int64_t count, int64_t first) {
    const float top = max_row(x, count);
    if (std::isnan(value) || top <= value) return;
    value = top;
    index = first + (std::find_if(x, x + count, [top](float each) { return each == top || std::isnan(each); }) - x);
  }
  void store(const Run& run, const Tensor& y, int64_t row) const {
    if (y.dtype() != DType::i64) return shared::floats(run, y).set(row, value);
    run.data<int64_t>(y)[row] = index;
  }
};

template <class Op, class State>
bool plan_reduction(const Op& op, PlanBuilder& plan) {
  const Tensor x = ops::reduction_rows(plan, op.x, ops::reduced_axes(op));
  const Tensor y = ops::output_as(plan, op.y, {x.size(0)});
  plan.launch([x, y](const Run& run) {
    const Rows rows = shared::rows(run, x);
    const int64_t width = x.size(1);
    for_each_item(x.size(0), width, thread_count(), [&](int64_t row, int) {
      State state;
      float buffer[kStretch];
      for (int64_t first = 0; first < width; first += kStretch) {
        const int64_t count = std::min(kStretch, width - first);
        state.add(widened(rows[row] + first, count, buffer), count, first);
      }
      state.store(run, y, row);
    });
  });
  return true;
}

const Kernel<ops::Sum> sum(shared::kFloats, plan_reduction<ops::Sum, Total>);
const Kernel<ops::Max> max(shared::kFloats, plan_reduction<ops::Max, Largest>);
const Kernel<ops::Argmax> argmax(shared::kFloats, plan_reduction<ops::Argmax, Largest>);

}  // namespace
}  // namespace frit::cpu
