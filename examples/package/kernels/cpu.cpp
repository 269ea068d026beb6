// A task owns a stretch of the elements.
#include <algorithm>
#include <cmath>

#include "acme/args.hpp"

namespace acme::ops {
namespace {

constexpr int64_t kStretch = 16384;

void for_each_element(const Run& run, int64_t count, const auto& body) {
  run.parallel_for((count + kStretch - 1) / kStretch, [&](int64_t task) {
    for (int64_t i = task * kStretch; i < std::min(count, (task + 1) * kStretch); ++i) body(i);
  });
}

const Kernel<Swish> swish("cpu", {DType::f32}, [](const Swish& op, PlanBuilder& plan) {
  if (!op.x.is_contiguous() || !op.y.is_contiguous()) return false;
  plan.launch([op](const Run& run) {
    const auto* x = run.data<float>(op.x);
    auto* y = run.data<float>(op.y);
    const auto beta = static_cast<float>(op.beta);
    for_each_element(run, op.x.elements(), [&](int64_t i) { y[i] = x[i] / (1 + std::exp(-beta * x[i])); });
  });
  return true;
});

// One of frit's own operators: its kernel for f64 is a decomposition, which makes several passes.
const Kernel<RmsNorm> rms_norm("cpu", {DType::f64}, [](const RmsNorm& op, PlanBuilder& plan) {
  if (!op.x.is_contiguous() || !op.y.is_contiguous()) return false;
  const Tensor weight = contiguous(plan, as_dtype(plan, op.weight, DType::f64));
  plan.launch([op, weight](const Run& run) {
    const int64_t width = op.x.size(-1);
    const auto* scales = run.data<double>(weight);
    run.parallel_for(op.x.elements() / width, [&](int64_t row) {
      const double* x = run.data<double>(op.x) + row * width;
      double* y = run.data<double>(op.y) + row * width;
      const double unit = 1 / std::sqrt(std::inner_product(x, x + width, x, 0.0) / double(width) + op.eps);
      for (int64_t i = 0; i < width; ++i) y[i] = x[i] * unit * (scales != nullptr ? scales[i] : 1);
    });
  });
  return true;
});

}  // namespace
}  // namespace acme::ops
