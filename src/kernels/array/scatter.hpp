// put_along_axis as plain data.
#pragma once

#include "args/ops/equal.hpp"
#include "args/ops/zeros.hpp"
#include "kernels/array/walk.hpp"
#include "kernels/binding.hpp"
#include "kernels/formats/number.hpp"
#include "ops/scatter/scatter.hpp"

namespace frit::kernels {

struct PutCall : ops::Scatter {
  Tensor target;
  /// Where threads write in any order: true for each value that a later one to the same entry replaces.
  Tensor superseded{};

  /// The values, the target with the axis pinned at 0, the indices and `superseded`, in row-major order.
  Walk walk() const { return Walk::over({values, target.slice(axis, 0, 1), indices, superseded}); }
};

inline PutCall put_in_order(const ops::PutAlongAxis& op, PlanBuilder& plan) {
  return {ops::Scatter::of(plan, op.target, op.indices, op.values, op.axis, op.target.dtype()), op.target};
}

inline PutCall put_in_any_order(const ops::PutAlongAxis& op, PlanBuilder& plan) {
  PutCall call = put_in_order(op, plan);
  const Tensor keys = call.sort(plan);
  const int axis = call.axis;
  const int64_t count = keys.size(axis);
  call.superseded = plan(ops::Zeros{.shape = keys.shape(), .dtype = DType::boolean});
  plan(ops::Equal{keys.slice(axis, 0, count - 1), keys.slice(axis, 1, count),
                  call.superseded.slice(axis, 0, count - 1)});
  return call;
}

struct Putting {
  Walk walk;
  const std::byte* values;
  std::byte* target;
  const std::byte* indices;
  const std::byte* superseded;
  bool counts_from_end;
  int64_t extent;
  int64_t byte_stride;
  Faults faults;

  /// Where the value at these offsets of the walk goes. Null, and a fault, if its index is out of range.
  FRIT_ANYWHERE std::byte* place(const int64_t* at) const {
    auto index = load<int64_t>(indices + at[2]);
    if (counts_from_end && index < 0 && index >= -extent) index += extent;
    return faults.check(index, extent, Fault::take_index) ? target + at[1] + index * byte_stride : nullptr;
  }
};

inline Putting bind_putting(const Run& run, const PutCall& call) {
  return {call.walk(),
          run.data(call.values),
          run.data(call.target),
          run.data(call.indices),
          run.data(call.superseded),
          call.indices.dtype() != DType::u64,
          call.extent,
          call.target.byte_strides()[call.axis],
          faults(run)};
}

}  // namespace frit::kernels
