// frit bench ops
#include <fmt/core.h>

#include <map>

#include "commands.hpp"
#include "frit/error.hpp"
#include "frit/ops.hpp"
#include "json_output.hpp"
#include "operator_cases.hpp"
#include "timing.hpp"

namespace frit::cli {
namespace {

constexpr int64_t kRowMultiple = 32;
/// Smaller work is too little to raise a GPU's clocks.
constexpr int64_t kLeastWarmedRows = 1024;

Timing time_plan(const Plan& plan, double warm_up) {
  constexpr int kRounds = 7;
  const Stream stream = Stream::current(plan.device());
  int repeats = 1;
  const auto round = [&] {
    for (int i = 0; i < repeats; ++i) plan.run();
    stream.synchronize();
  };
  // A GPU's quick work is repeated, so that the wait at its end counts for little.
  if (!plan.device().is_cpu())
    repeats = static_cast<int>(std::clamp(0.02 / measure(1, warm_up, round).median_seconds, 1.0, 20.0));
  Timing timing = measure(kRounds, 0, round);
  timing.median_seconds /= repeats;
  return timing;
}

size_t bytes_of_tensors(const Call& call) {
  size_t bytes = 0;
  for (const Field& field : call.schema().fields) {
    if (field.is_tensor() && call.tensor(field) && !call.tensor(field).as_number()) bytes += call.tensor(field).bytes();
  }
  return bytes;
}

/// What the device was seen to do at best, each second.
struct Limits {
  Limits(Device device, DType dtype, int64_t rows) : warm_up(rows >= kLeastWarmedRows ? warm_up_seconds(device) : 0) {
    const Tensor x = uniform({rows, 4096}, {.dtype = dtype, .device = device});
    bytes = 2.0 * static_cast<double>(x.bytes()) / time_plan(plan_copy(x), warm_up).median_seconds;
    const int64_t side = std::min<int64_t>(rows / (device.is_cpu() ? 2 : 4), 8192);
    for (const DType each : {dtype, DType::f32, DType::bf16, DType::i8}) {
      const Tensor square = uniform({side, side}, {.high = 100, .device = device}).astype(each);
      const Plan plan =
          plan_matmul(square, square.matrix_transpose(), {.dtype = each == DType::i8 ? DType::i32 : each});
      if (!operations.contains(each))
        operations[each] = 2.0 * static_cast<double>(side * side * side) / time_plan(plan, warm_up).median_seconds;
    }
  }

  /// By the second operand. A quantised product may round to bf16.
  double operations_for(const Call& call) const {
    const DType dtype = call.tensor(call.schema().fields[1]).dtype();
    return operations.at(operations.contains(dtype) ? dtype : DType::bf16);
  }

  double warm_up;
  double bytes;
  std::map<DType, double> operations;
};

Json run_case(const Case& each, const Limits& limits) {
  Call call = each.call();
  const Plan plan = call.plan();
  const Timing timing = time_plan(plan, limits.warm_up);
  const double bytes = static_cast<double>(each.bytes.value_or(bytes_of_tensors(call))) / timing.median_seconds;
  const double operations = each.operations / timing.median_seconds;
  const double of_arithmetic = operations > 0 ? operations / limits.operations_for(call) : 0;
  const bool by_arithmetic = of_arithmetic > bytes / limits.bytes;
  return {{"operator", each.name},
          {"device", plan.device().id()},
          {"seconds", timing.median_seconds},
          {"spread", timing.spread},
          {"gigabytes_per_second", bytes / 1e9},
          {"gigaflops", operations > 0 ? Json(operations / 1e9) : Json()},
          {"limit", by_arithmetic ? "arithmetic" : "memory"},
          {"share_of_limit", by_arithmetic ? of_arithmetic : bytes / limits.bytes}};
}

}  // namespace

void bench_operators(const BenchOperatorsArguments& arguments, bool json) {
  const Device device = arguments.apply();
  const DType dtype = parse_dtype(arguments.dtype);
  const int64_t rows = arguments.rows != 0 ? arguments.rows : device.is_cpu() ? 4096 : 32768;
  if (!is_float(dtype))
    throw Error(ErrorKind::value, "--dtype is " + arguments.dtype + ", expected f16, bf16, f32 or f64");
  if (rows < 0 || rows % kRowMultiple != 0)
    throw Error(ErrorKind::value, fmt::format("--rows is {}, expected a positive multiple of {}", rows, kRowMultiple));
  for (const std::string& name : arguments.only) find_operator(name);

  const Limits limits(device, dtype, rows);
  Json report = Json::array();
  Table table{{"operator", "microseconds", "GB/s", "GFLOP/s", "of the limit"}};
  for (const Case& each : operator_cases(device, dtype, rows)) {
    const std::string name = each.name.substr(0, each.name.find(' '));
    if (!arguments.only.empty() && std::count(arguments.only.begin(), arguments.only.end(), name) == 0) continue;
    const Json& row = report.emplace_back(run_case(each, limits));
    const auto shown = [&](const char* key, double scale, int digits) {
      return row[key].is_null() ? "-" : fmt::format("{:.{}f}", row[key].get<double>() * scale, digits);
    };
    table.push_back({each.name, shown("seconds", 1e6, 1), shown("gigabytes_per_second", 1, 1), shown("gigaflops", 1, 0),
                     shown("share_of_limit", 100, 0) + "% of " + row["limit"].get<std::string>()});
  }
  if (json) return print_json(report);
  std::string products;
  for (const auto& [each, rate] : limits.operations) products += fmt::format(", {:.0f} in {}", rate / 1e9, name(each));
  print(fmt::format("Limits on {}: {:.1f} GB/s for a copy; GFLOP/s for a large product{}\n\n", device.id(),
                    limits.bytes / 1e9, products));
  print_table(table);
}

}  // namespace frit::cli
