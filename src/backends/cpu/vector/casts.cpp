#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"
#include "kernels/formats/number.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/casts.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <class To, class From>
void convert_with(const std::byte* x, int64_t count, std::byte* y) {
  const auto* from = reinterpret_cast<const From*>(x);
  auto* to = reinterpret_cast<To*>(y);
  FRIT_INDEPENDENT_STEPS
  for (int64_t i = 0; i < count; ++i) to[i] = kernels::convert<To>(from[i]);
}

void convert_any(DType from, const std::byte* x, int64_t count, DType to, std::byte* y) {
  const auto converter = kernels::with_element(from, [to]<class From>(From) {
    return kernels::with_element(to, []<class To>(To) { return &convert_with<To, From>; });
  });
  converter(x, count, y);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(convert_any);

void convert_run(DType from, const std::byte* x, int64_t count, DType to, std::byte* y) {
  // The compiler does not find the instructions for f16 by itself.
  if (kFloats.contains(from) && kFloats.contains(to) && (from == DType::f16 || to == DType::f16)) {
    return convert_row({const_cast<std::byte*>(x), from}, count, {y, to});
  }
  HWY_DYNAMIC_DISPATCH(convert_any)(from, x, count, to, y);
}

}  // namespace frit::cpu
#endif
