#include "args/elementwise.hpp"

#include "ops/staging.hpp"

namespace frit::ops {

void decompose(const Clip& op, PlanBuilder& plan) {
  if (op.max) {
    const Tensor x = op.min ? plan(Maximum{as_dtype(plan, op.x, op.y.dtype()), op.min}) : op.x;
    plan(Minimum{x, op.max, op.y});
  } else if (op.min) {
    plan(Maximum{op.x, op.min, op.y});
  } else {
    copy_into(plan, op.x, op.y);
  }
}

}  // namespace frit::ops
