// Planning the elementwise engine, the sources and take.
#include "kernels/array/elementwise.hpp"

#include "args/movement.hpp"
#include "kernels/array/sources.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

bool moves_in_fours(const kernels::Map& map) {
  const kernels::Walk& walk = map.walk;
  bool fits = walk.sizes[0] % 4 == 0 && walk.elements() >= 8 * kThreads;
  for (int k = 0; k < map.count(); ++k) {
    const int64_t step = walk.byte_strides[k][0];
    fits = fits &&
           (step == 0 || fits_fours(map.dtypes[k], step, ops::address_bits(map.operands[k]) | stride_bits(walk, k, 1)));
  }
  return fits;
}

/// How many runs of four a thread takes: enough to keep 32 bytes of each operand on their way.
int runs_of(const kernels::Map& map) {
  if (!moves_in_fours(map)) return 0;
  const bool is_narrow = std::max(info(map.dtypes[0]).bytes, info(map.dtypes[1]).bytes) <= 2;
  return is_narrow && map.walk.elements() >= kLarge ? 4 : 2;
}

void plan_map(kernels::Map&& map, PlanBuilder& plan) {
  const kernels::Walk& walk = map.walk;
  const int runs = runs_of(map);
  const bool one_line = runs > 0 && (walk.lines == 1 || walk.sizes[0] % (int64_t{4} * runs * kThreads) == 0);
  uint32_t repeated = 0;
  for (int k = 1; runs > 0 && k < map.count(); ++k) repeated |= walk.byte_strides[k][0] == 0 ? 1U << k : 0;
  std::array<Tensor, kMaxOperands> tensors;
  for (int k = 0; k < map.count(); ++k) tensors[k] = map.operands[k];
  plan.launch([=, map = kernels::MapForm(map), tensors = std::move(tensors)](const Run& run) {
    Dispatch d(run, map.dtypes[0] == DType::f64 && !map.is_copy() ? DType::f64 : lane_of(map.dtype));
    std::array<uint64_t, kMaxOperands> numbers{};
    for (int k = 0; k < kMaxOperands; ++k) numbers[k] = map.numbers[k].value_or(0);
    const shaders::Map shader{.y = d.writes(tensors[0], map.dtypes[0]),
                              .a = d.reads(tensors[1], map.dtypes[1]),
                              .b = d.reads(tensors[2], map.dtypes[2]),
                              .c = d.reads(tensors[3], map.dtypes[3]),
                              .numbers = numbers,
                              .walk = for_shader(map.walk),
                              .count = map.walk.elements(),
                              .is_unsigned = map.dtype == DType::u64,
                              .options = {.function = map.function,
                                          .arity = map.count() - 1,
                                          .runs = runs,
                                          .one_line = one_line,
                                          .repeated = repeated,
                                          .float8 = std::ranges::any_of(map.dtypes, is_float8)}};
    d.launch_threads(ceil_div(map.walk.elements(), std::max(4 * runs, 1)), shader);
  });
}

enum class SourceKind : uint8_t { counting, uniform, normal };

template <class T>
void generate(const Run& run, const Tensor& y, SourceKind kind, Seed seed, int64_t last, T start, T scale, T top) {
  Dispatch d(run, lane_of(dtype_of<T>()));
  const shaders::Source<T> shader{.y = d.writes(y),
                                  .count = y.size(0),
                                  .seed = for_shader(seed),
                                  .last = last,
                                  .start = start,
                                  .scale = scale,
                                  .top = top,
                                  .options = {.source = kind}};
  d.launch_threads(ceil_div(y.size(0), 16 / sizeof(T)), shader);
}

template <class T>
void generate(const Run& run, const Tensor& y, const kernels::Counting<T>& source) {
  if (std::is_integral_v<T> || y.device().runtime().info().has_f64)
    return generate(run, y, SourceKind::counting, {}, source.last, source.start, source.step, source.stop);
  generate<float>(run, y, SourceKind::counting, {}, source.last, source.start, source.step, source.stop);
}

template <class T>
void generate(const Run& run, const Tensor& y, const kernels::Uniform<T>& source) {
  generate(run, y, SourceKind::uniform, source.seed, -1, source.low, source.range, source.top);
}

template <class T>
void generate(const Run& run, const Tensor& y, const kernels::Normal<T>& source) {
  generate(run, y, SourceKind::normal, source.seed, -1, source.mean, source.deviation, T{});
}

void plan_source(const kernels::SourceCall& call, const Tensor& y, PlanBuilder& plan) {
  plan.launch(
      [=](const Run& run) { std::visit([&](const auto& source) { generate(run, y, source); }, call.bind(run)); });
}

bool plan_take(const ops::TakeAlongAxis& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  plan.launch(
      [op, axis, walk = kernels::Walk::in_memory_order({op.y, op.x.slice(axis, 0, 1), op.indices})](const Run& run) {
        Dispatch d(run);
        const shaders::Take shader{.y = d.writes(op.y),
                                   .x = d.reads(op.x),
                                   .indices = d.reads(op.indices),
                                   .walk = for_shader(walk),
                                   .extent = op.x.size(axis),
                                   .stride = op.x.byte_strides()[axis],
                                   .faults = d.faults()};
        d.launch_threads(walk.elements(), shader);
      });
  return true;
}

const kernels::ElementwiseRegistration maps(kernel_table(), plan_map);
const kernels::SourceRegistration sources(kernel_table(), plan_source);
const Kernel<ops::TakeAlongAxis> take_along_axis(kStorable, plan_take);

}  // namespace
}  // namespace frit::vulkan
