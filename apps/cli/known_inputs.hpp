// Seeded inputs whose exact values the host knows.
#pragma once

#include <random>
#include <vector>

#include "frit/schema.hpp"

namespace frit::cli {

struct Known {
  Tensor tensor;
  /// In row-major order.
  std::vector<double> values;
};

/// Runs the call.
Tensor first_output(Call& call);
/// The tensor's values. They are converted on the CPU, as a device may have no f64.
std::vector<double> values_of(const Tensor& x);

class KnownInputs {
 public:
  explicit KnownInputs(Device device) : device_(device) {}

  /// Between `-limit` and `limit`.
  Known dense(const Shape& shape, DType dtype = DType::f32, double limit = 1);
  /// A packed matrix, dense or in any block format, with values of about 1.
  Known weight(int64_t rows, int64_t columns, DType dtype);
  Tensor indices(const std::vector<int32_t>& values, const Shape& shape) const;

 private:
  Known blocks(const Shape& shape, DType format);

  Device device_;
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run checks the same numbers
};

}  // namespace frit::cli
