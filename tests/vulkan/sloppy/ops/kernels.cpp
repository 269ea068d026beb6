// Wrong kernels for frit's own operators, which `frit devices --check` must find.
#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "sloppy/args.hpp"

namespace sloppy::ops {
namespace {

const Kernel<RmsNorm> zeros("cpu", {DType::f32}, [](const RmsNorm& op, PlanBuilder& plan) {
  plan.launch([op](const Run& run) { std::fill_n(run.data<float>(op.y), op.y.elements(), 0.0F); });
  return true;
});

const Kernel<Softmax> not_numbers("cpu", {DType::f32}, [](const Softmax& op, PlanBuilder& plan) {
  plan.launch([op](const Run& run) { std::fill_n(run.data<float>(op.y), op.y.elements(), NAN); });
  return true;
});

const Kernel<Rope> refusal("cpu", {DType::f32}, [](const Rope& /*op*/, PlanBuilder& /*plan*/) -> bool {
  throw std::runtime_error("this kernel is broken");
});

}  // namespace
}  // namespace sloppy::ops
