// Scatters. One thread writes the values in order, so repeated indices need no sort.
#include "kernels/array/scatter.hpp"

#include "cpu/runtime/kernel.hpp"

namespace frit::cpu {
namespace {

template <class T, bool kAdds>
void put_all(const kernels::Putting& put) {
  const kernels::Walk& walk = put.walk;
  for (int64_t line = 0; line < walk.lines; ++line) {
    int64_t at[3];
    walk.locate(line, 0, at);
    for (int64_t i = 0; i < walk.sizes[0]; ++i) {
      if (std::byte* place = put.place(at)) {
        T value = kernels::load<T>(put.values + at[0]);
        if constexpr (kAdds) value += kernels::load<T>(place);
        kernels::store(place, value);
      }
      for (int k = 0; k < 3; ++k) at[k] += walk.byte_strides[k][0];
    }
  }
}

void plan_puts(const kernels::PutCall& call, void (*write)(const kernels::Putting&), PlanBuilder& plan) {
  if (call.values.elements() > 0) plan.launch([=](const Run& run) { write(kernels::bind_putting(run, call)); });
}

bool plan_put(const ops::PutAlongAxis& op, PlanBuilder& plan) {
  const auto write =
      kernels::with_element(op.target.dtype(), []<class T>(T) { return &put_all<kernels::Bits<sizeof(T)>, false>; });
  plan_puts(kernels::put_in_order(op, plan), write, plan);
  return true;
}

/// The sums have 64 bits: in one long chain, f32 would stop growing.
bool plan_scatter_add(const ops::ScatterAdd& op, PlanBuilder& plan) {
  // Widening this many entries for each value takes longer than the decomposition's sorts.
  constexpr int64_t kSparse = 64;
  const auto axis = static_cast<int>(op.axis);
  const bool is_wide = info(op.y.dtype()).bytes == 8;
  if (!is_wide && op.indices.size(axis) < op.y.size(axis) / kSparse) return false;
  const bool is_real = is_float(op.y.dtype());
  const Tensor sums = is_wide ? op.y : ops::as_dtype(plan, op.x, is_real ? DType::f64 : DType::i64);
  if (is_wide) ops::start_sums(op, plan);
  plan_puts({ops::Scatter::of(plan, sums, op.indices, op.values, axis, sums.dtype()), sums},
            is_real ? put_all<double, true> : put_all<uint64_t, true>, plan);
  if (!is_wide) ops::copy_into(plan, sums, op.y);
  return true;
}

const Kernel<ops::PutAlongAxis> put_along_axis(kStorable, plan_put);
const Kernel<ops::ScatterAdd> scatter_add(kElements, plan_scatter_add);

}  // namespace
}  // namespace frit::cpu
