#include "cpu/vector/delta_step.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/delta_step.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

/// Several rows share each load of q and k, and their sums fill the multipliers' pipelines.
template <int kRows>
HWY_INLINE void step_rows(const DeltaStep& s, int64_t first) {
  const auto before = [&](int row) { return s.from.data + (first + row) * s.from.stride; };
  Vector times_k[kRows];
  Vector times_q[kRows];
  for (int row = 0; row < kRows; ++row) times_k[row] = times_q[row] = splat(0);
  for_each_vector(0, s.key_dim, [&](auto at) HWY_ATTR {
    const Vector k = at.get(s.k);
    const Vector q = at.get(s.q);
    FRIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector state = at.get(before(row));
      times_k[row] = hn::MulAdd(state, k, times_k[row]);
      times_q[row] = hn::MulAdd(state, q, times_q[row]);
    }
  });
  Vector deltas[kRows];
  FRIT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const float delta = s.factors.delta(s.v[first + row], sum_lanes(times_k[row]));
    s.y[first + row] = s.factors.result(sum_lanes(times_q[row]), delta);
    deltas[row] = splat(delta);
  }
  const Vector decay = splat(s.factors.decay);
  for_each_vector(0, s.key_dim, [&](auto at) HWY_ATTR {
    const Vector k = at.get(s.k);
    FRIT_UNROLL
    for (int row = 0; row < kRows; ++row)
      at.put(s.to.data + (first + row) * s.to.stride, hn::MulAdd(deltas[row], k, decay * at.get(before(row))));
  });
}

void delta_step(const DeltaStep& given) {
  constexpr int kRows = 4;
  DeltaStep s = given;
  Vector overlap = splat(0);
  for_each_vector(0, s.key_dim, [&](auto at) HWY_ATTR { overlap = hn::MulAdd(at.get(s.q), at.get(s.k), overlap); });
  s.factors.overlap = sum_lanes(overlap);
  int64_t row = 0;
  for (; row + kRows <= s.value_dim; row += kRows) step_rows<kRows>(s, row);
  for (; row < s.value_dim; ++row) step_rows<1>(s, row);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(delta_step);

void delta_step(const DeltaStep& step) { HWY_DYNAMIC_DISPATCH(delta_step)(step); }

}  // namespace frit::cpu
#endif
