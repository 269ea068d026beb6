#include "cpu/vector/sources.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/sources.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

/// The compiler vectorises this across groups.
template <class Source>
HWY_NOINLINE void fill_with(const Source source, int64_t first, int64_t count, typename Source::Lane* values) {
  for (int64_t i = 0; i < count; ++i) source(first + i, values + i * Source::kGroup);
}

void fill_groups(const kernels::AnySource& any, int64_t first, int64_t count, void* values) {
  std::visit(
      [&]<class Source>(const Source& source) {
        fill_with(source, first, count, static_cast<typename Source::Lane*>(values));
      },
      any);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(fill_groups);

void fill_groups(const kernels::AnySource& source, int64_t first, int64_t count, void* values) {
  HWY_DYNAMIC_DISPATCH(fill_groups)(source, first, count, values);
}

}  // namespace frit::cpu
#endif
