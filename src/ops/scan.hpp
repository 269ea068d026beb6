// Running sums and products as a few elementwise operators on strided views (Brent and Kung, 1982).
#pragma once

#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// Evenly spaced entries of one axis.
struct Entries {
  int axis;
  int64_t first;
  int64_t step;
  int64_t count;

  Tensor of(const Tensor& x) const { return x.slice(axis, first, first + (count - 1) * step + 1, step); }
};

/// Plans a scan of an axis of `length` entries, in place. `join(earlier, later)` must fold each of the earlier entries
/// into the later one that it is paired with. In all it is given fewer than `2 * length` pairs.
void plan_scan_steps(PlanBuilder& plan, int axis, int64_t length, const auto& join) {
  const auto join_from = [&](int64_t first, int64_t distance) {
    const int64_t count = (length - first + distance - 1) / (2 * distance);
    if (count <= 0) return;
    const PlanBuilder::Scope scope(plan);
    join(Entries{axis, first, 2 * distance, count}, Entries{axis, first + distance, 2 * distance, count});
  };
  int64_t distance = 1;
  for (; 2 * distance <= length; distance *= 2) join_from(distance - 1, distance);
  for (distance /= 2; distance > 0; distance /= 2) join_from(2 * distance - 1, distance);
}

}  // namespace frit::ops
