#include "acme/args.hpp"

namespace acme::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr uint32_t kShader[] = {
#include "swish.comp.inc"
};

const Kernel<Swish> swish("vulkan", {DType::f32}, [](const Swish& op, PlanBuilder& plan) {
  if (!op.x.is_contiguous() || !op.y.is_contiguous()) return false;
  plan.launch([op](const Run& run) {
    const int64_t count = op.x.elements();
    run.dispatch(kShader, (count + kThreads - 1) / kThreads, reads(op.x), writes(op.y), count,
                 static_cast<float>(op.beta));
  });
  return true;
});

}  // namespace
}  // namespace acme::ops
