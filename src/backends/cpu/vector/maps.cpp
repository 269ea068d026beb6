#include "cpu/vector/maps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/maps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <Function kFunction, class T>
void map_with(const void* const* inputs, int64_t count, void* output) {
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[kArityOf<kFunction> > 1 ? 1 : 0]);
  const auto* c = static_cast<const T*>(inputs[kArityOf<kFunction> - 1]);
  if constexpr (kIsReal<T> && !kIsPredicate<kFunction>) {
    auto* y = static_cast<T*>(output);
    int64_t i = 0;
    for (; i + kLanesOf<T> <= count; i += kLanesOf<T>) {
      store_lanes(y + i, apply<kFunction>(load_lanes(a + i), load_lanes(b + i), load_lanes(c + i)));
    }
    if (i == count) return;
    const auto part = [&](const T* x) { return load_some_lanes(x + i, count - i); };
    const Lanes<T> last = apply<kFunction>(part(a), part(b), part(c));
    std::memcpy(y + i, &last, (count - i) * sizeof(T));
  } else {
    // The compiler vectorises these, and narrows a predicate's masks to bytes.
    auto* y = static_cast<std::conditional_t<kIsPredicate<kFunction>, uint8_t, T>*>(output);
    FRIT_INDEPENDENT_STEPS
    for (int64_t i = 0; i < count; ++i) y[i] = apply<kFunction>(a[i], b[i], c[i]);
  }
}

using Mapper = void (*)(const void* const* inputs, int64_t count, void* y);

template <Function kFunction, class T>
constexpr Mapper mapper() {
  if constexpr (kIsDefinedFor<kFunction, T>) return map_with<kFunction, T>;
  return nullptr;
}

template <class T, int... kAll>
constexpr std::array<Mapper, sizeof...(kAll)> mappers(std::integer_sequence<int, kAll...> /*all*/) {
  return {mapper<static_cast<Function>(kAll), T>()...};
}

void map_row(Function function, DType dtype, const void* const* inputs, int64_t count, void* y) {
  kernels::with_element(dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      static constexpr std::array kTable = mappers<T>(std::make_integer_sequence<int, std::size(ops::kFunctions)>());
      kTable[static_cast<int>(function)](inputs, count, y);
    }
  });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(map_row);

void map_row(ops::Function function, DType dtype, const void* const* inputs, int64_t count, void* y) {
  HWY_DYNAMIC_DISPATCH(map_row)(function, dtype, inputs, count, y);
}

}  // namespace frit::cpu
#endif
