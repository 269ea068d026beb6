// Planning the elementwise engine, the sources and take.
#include "kernels/array/elementwise.hpp"

#include "args/movement.hpp"
#include "kernels/array/sources.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

bool moves_in_fours(const shared::Map& map) {
  const shared::Walk& walk = map.walk;
  bool fits = walk.sizes[0] % 4 == 0 && walk.elements() >= 8 * kThreads;
  for (int k = 0; k < map.count(); ++k) {
    const int64_t step = walk.byte_strides[k][0];
    fits = fits &&
           (step == 0 || fits_fours(map.dtypes[k], step, ops::address_bits(map.operands[k]) | stride_bits(walk, k, 1)));
  }
  return fits;
}

/// How many runs of four a thread takes: enough to keep 32 bytes of each operand on their way.
int runs_of(const shared::Map& map) {
  if (!moves_in_fours(map)) return 0;
  const bool is_narrow = std::max(info(map.dtypes[0]).bytes, info(map.dtypes[1]).bytes) <= 2;
  return is_narrow && map.walk.elements() >= kLarge ? 4 : 2;
}

void plan_map(shared::Map&& map, PlanBuilder& plan) {
  const shared::Walk& walk = map.walk;
  const int runs = runs_of(map);
  const bool one_line = runs > 0 && (walk.lines == 1 || walk.sizes[0] % (int64_t{4} * runs * kThreads) == 0);
  uint32_t repeated = 0;
  for (int k = 1; runs > 0 && k < map.count(); ++k) repeated |= walk.byte_strides[k][0] == 0 ? 1U << k : 0;
  std::array<Tensor, kMaxOperands> tensors;
  for (int k = 0; k < map.count(); ++k) tensors[k] = map.operands[k];
  plan.launch([=, map = shared::MapForm(map), tensors = std::move(tensors)](const Run& run) {
    Dispatch dispatch(run, "map", map.dtypes[0] == DType::f64 && !map.is_copy() ? DType::f64 : lane_of(map.dtype));
    dispatch.writes(tensors[0], map.dtypes[0]);
    for (int k = 1; k < kMaxOperands; ++k) dispatch.reads(tensors[k], map.dtypes[k]);
    for (const std::optional<uint64_t>& number : map.numbers) dispatch.add(number.value_or(0));
    dispatch.add(map.walk, map.walk.elements(), map.dtype == DType::u64)
        .options(map.function, map.count() - 1, runs, one_line, repeated)
        .launch_threads(ceil_div(map.walk.elements(), std::max(4 * runs, 1)));
  });
}

enum class SourceKind : uint8_t { counting, uniform, normal };

template <class T>
void generate(const Run& run, const Tensor& y, SourceKind kind, int64_t number, T start, T scale, T top) {
  Dispatch(run, "source", lane_of(dtype_of<T>()))
      .writes(y)
      .add(y.size(0), number, start, scale, top)
      .options(kind)
      .launch_threads(ceil_div(y.size(0), 16 / sizeof(T)));
}

template <class T>
void generate(const Run& run, const Tensor& y, const shared::Counting<T>& source) {
  if (std::is_integral_v<T> || y.device().runtime().info().has_f64)
    return generate(run, y, SourceKind::counting, source.last, source.start, source.step, source.stop);
  generate<float>(run, y, SourceKind::counting, source.last, source.start, source.step, source.stop);
}

template <class T>
void generate(const Run& run, const Tensor& y, const shared::Uniform<T>& source) {
  generate(run, y, SourceKind::uniform, static_cast<int64_t>(source.seed), source.low, source.range, source.top);
}

template <class T>
void generate(const Run& run, const Tensor& y, const shared::Normal<T>& source) {
  generate(run, y, SourceKind::normal, static_cast<int64_t>(source.seed), source.mean, source.deviation, T{});
}

void plan_source(const shared::AnySource& any, const Tensor& y, PlanBuilder& plan) {
  plan.launch([=](const Run& run) { std::visit([&](const auto& source) { generate(run, y, source); }, any); });
}

bool plan_take(const ops::TakeAlongAxis& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  plan.launch(
      [op, axis, walk = shared::Walk::in_memory_order({op.y, op.x.slice(axis, 0, 1), op.indices})](const Run& run) {
        Dispatch(run, "take")
            .writes(op.y)
            .reads(op.x)
            .reads(op.indices)
            .add(walk, op.x.size(axis), op.x.byte_strides()[axis])
            .add_faults()
            .launch_threads(walk.elements());
      });
  return true;
}

const shared::ElementwiseRegistration maps(kernels(), plan_map);
const shared::SourceRegistration sources(kernels(), plan_source);
const Kernel<ops::TakeAlongAxis> take_along_axis(shared::kElements, plan_take);

}  // namespace
}  // namespace frit::vulkan
