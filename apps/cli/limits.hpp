// Timing an operator, and its share of what its device can do.
#pragma once

#include <map>

#include "frit/plan.hpp"
#include "json_output.hpp"
#include "timing.hpp"

namespace frit::cli {

/// Of one call of `enqueue`, which puts work on the device's current stream.
Timing time_work(Device device, const std::function<void()>& enqueue, double warm_up);

/// What some work must move and compute. The arithmetic is done in `dtype`.
struct Demand {
  double bytes = 0;
  double operations = 0;
  DType dtype = DType::f32;
};

/// What the device was seen to do at best, each second, on tensors of `rows` by 4,096.
struct Limits {
  /// Products are timed in `dtype` and in the `others`.
  Limits(Device device, DType dtype, int64_t rows, std::initializer_list<DType> others);
  static int64_t usual_rows(Device device) { return device.is_cpu() ? 4096 : 32768; }

  /// The rates of work that took this long, and its share of the limit that it is nearer to.
  Json judge(const Demand& demand, const Timing& timing) const;
  std::string describe() const;

  Device device;
  double warm_up;
  double bytes;
  std::map<DType, double> operations;
};

/// What `judge` gave, as the cells under "microseconds", "GB/s", "GFLOP/s" and "of the limit".
std::vector<std::string> rate_cells(const Json& judged);

}  // namespace frit::cli
