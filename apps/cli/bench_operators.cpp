// frit bench ops
#include <fmt/core.h>

#include "commands.hpp"
#include "frit/error.hpp"
#include "limits.hpp"
#include "operator_cases.hpp"

namespace frit::cli {
namespace {

constexpr int64_t kRowMultiple = 32;

size_t bytes_of_tensors(const Call& call) {
  size_t bytes = 0;
  for (const Field& field : call.schema().fields) {
    if (field.is_tensor() && call.tensor(field) && !call.tensor(field).as_number()) bytes += call.tensor(field).bytes();
  }
  return bytes;
}

Json run_case(const Case& each, const Limits& limits) {
  Call call = each.call();
  const Plan plan = call.plan();
  const auto enqueue = [&] { plan.run(); };
  // A product's arithmetic is that of its second operand.
  const Demand demand{.bytes = static_cast<double>(each.bytes.value_or(bytes_of_tensors(call))),
                      .operations = each.operations,
                      .dtype = each.operations > 0 ? call.tensor(call.schema().fields[1]).dtype() : DType::f32};
  Json row{{"operator", each.name}, {"device", plan.device().id()}};
  row.update(limits.judge(demand, time_work(plan.device(), enqueue, limits.warm_up)));
  return row;
}

}  // namespace

void bench_operators(const BenchOperatorsArguments& arguments, bool json) {
  const Device device = arguments.apply();
  const DType dtype = parse_dtype(arguments.dtype);
  const int64_t rows = arguments.rows != 0 ? arguments.rows : Limits::usual_rows(device);
  if (!is_float(dtype) || is_float8(dtype))
    throw Error(ErrorKind::value, "--dtype is " + arguments.dtype + ", expected f16, bf16, f32 or f64");
  if (rows < 0 || rows % kRowMultiple != 0)
    throw Error(ErrorKind::value, fmt::format("--rows is {}, expected a positive multiple of {}", rows, kRowMultiple));
  for (const std::string& name : arguments.only) find_operator(name);

  const Limits limits(device, dtype, rows, {DType::f32, DType::bf16, DType::i8});
  Json report = Json::array();
  Table table{{"operator", "microseconds", "GB/s", "GFLOP/s", "of the limit"}};
  for (const Case& each : operator_cases(device, dtype, rows)) {
    const std::string name = each.name.substr(0, each.name.find(' '));
    if (!arguments.only.empty() && std::count(arguments.only.begin(), arguments.only.end(), name) == 0) continue;
    std::vector<std::string>& cells = table.emplace_back(rate_cells(report.emplace_back(run_case(each, limits))));
    cells.insert(cells.begin(), each.name);
  }
  if (json) return print_json(report);
  print(limits.describe() + "\n\n");
  print_table(table);
}

}  // namespace frit::cli
