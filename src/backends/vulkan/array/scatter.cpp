// Planning put_along_axis.
#include "kernels/array/scatter.hpp"

#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

bool plan_put(const ops::PutAlongAxis& op, PlanBuilder& plan) {
  if (op.indices.elements() == 0) return true;
  plan.launch([call = kernels::put_in_any_order(op, plan)](const Run& run) {
    Dispatch d(run);
    const shaders::Put shader{.target = d.writes(call.target),
                              .values = d.reads(call.values),
                              .indices = d.reads(call.indices),
                              .superseded = d.reads(call.superseded),
                              .walk = for_shader(call.walk()),
                              .extent = call.extent,
                              .stride = call.target.byte_strides()[call.axis],
                              .faults = d.faults()};
    d.launch_threads(call.values.elements(), shader);
  });
  return true;
}

const Kernel<ops::PutAlongAxis> put_along_axis(kStorable, plan_put);

}  // namespace
}  // namespace frit::vulkan
