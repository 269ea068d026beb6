#include "limits.hpp"

#include <fmt/core.h>

#include <set>

#include "frit/ops.hpp"

namespace frit::cli {
namespace {

/// Smaller work is too little to raise a GPU's clocks.
constexpr int64_t kLeastWarmedRows = 1024;

}  // namespace

Timing time_work(Device device, const std::function<void()>& enqueue, double warm_up) {
  constexpr int kRounds = 7;
  const Stream stream = Stream::current(device);
  int repeats = 1;
  const auto round = [&] {
    for (int i = 0; i < repeats; ++i) enqueue();
    stream.synchronize();
  };
  // A GPU's quick work is repeated, so that the wait at its end counts for little.
  if (!device.is_cpu())
    repeats = static_cast<int>(std::clamp(0.02 / measure(1, warm_up, round).median_seconds, 1.0, 20.0));
  Timing timing = measure(kRounds, 0, round);
  timing.median_seconds /= repeats;
  return timing;
}

Limits::Limits(Device measured, DType dtype, int64_t rows, std::initializer_list<DType> others)
    : device(measured), warm_up(rows >= kLeastWarmedRows ? warm_up_seconds(device) : 0) {
  const auto seconds_of = [&](const Plan& plan) {
    const auto enqueue = [&] { plan.run(); };
    return time_work(device, enqueue, warm_up).median_seconds;
  };
  const Tensor x = uniform({rows, 4096}, {.dtype = dtype, .device = device});
  bytes = 2.0 * static_cast<double>(x.bytes()) / seconds_of(plan_copy(x));
  const int64_t side = std::min<int64_t>(rows / (device.is_cpu() ? 2 : 4), 8192);
  std::set<DType> dtypes(others);
  dtypes.insert(dtype);
  for (const DType each : dtypes) {
    const Tensor square = uniform({side, side}, {.high = 100, .device = device}).astype(each);
    const Plan plan = plan_matmul(square, square.matrix_transpose(), {.dtype = each == DType::i8 ? DType::i32 : each});
    operations[each] = 2.0 * static_cast<double>(side * side * side) / seconds_of(plan);
  }
}

Json Limits::judge(const Demand& demand, const Timing& timing) const {
  const double moved = demand.bytes / timing.median_seconds;
  const double computed = demand.operations / timing.median_seconds;
  // A quantised product may round to bf16.
  const double of_arithmetic = computed / operations.at(operations.contains(demand.dtype) ? demand.dtype : DType::bf16);
  const bool by_arithmetic = of_arithmetic > moved / bytes;
  return {{"seconds", timing.median_seconds},
          {"spread", timing.spread},
          {"gigabytes_per_second", moved / 1e9},
          {"gigaflops", computed > 0 ? Json(computed / 1e9) : Json()},
          {"limit", by_arithmetic ? "arithmetic" : "memory"},
          {"share_of_limit", by_arithmetic ? of_arithmetic : moved / bytes}};
}

std::string Limits::describe() const {
  std::string products;
  for (const auto& [each, rate] : operations) products += fmt::format(", {:.0f} in {}", rate / 1e9, name(each));
  return fmt::format("Limits on {}: {:.1f} GB/s for a copy; GFLOP/s for a large product{}", device.id(), bytes / 1e9,
                     products);
}

std::vector<std::string> rate_cells(const Json& judged) {
  const auto shown = [&](const char* key, double scale, int digits) {
    return judged[key].is_null() ? "-" : fmt::format("{:.{}f}", judged[key].get<double>() * scale, digits);
  };
  return {shown("seconds", 1e6, 1), shown("gigabytes_per_second", 1, 1), shown("gigaflops", 1, 0),
          shown("share_of_limit", 100, 0) + "% of " + judged["limit"].get<std::string>()};
}

}  // namespace frit::cli
