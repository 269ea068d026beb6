// The calls that `frit bench ops` times.
#pragma once

#include <functional>
#include <string>

#include "frit/schema.hpp"

namespace frit::cli {

struct Case {
  /// The operator's name, then what sets this case apart.
  std::string name;
  /// Makes the tensors too, so a case that is left out costs nothing.
  std::function<Call()> call;
  /// Multiplications and additions, where they may be the bound.
  double operations = 0;
  /// What it must read and write, where that is not all of its tensors.
  std::optional<size_t> bytes{};
};

/// At least one for every operator, on tensors of `rows` by 4,096. An operator that lacks `dtype` gets another.
std::vector<Case> operator_cases(Device device, DType dtype, int64_t rows);

}  // namespace frit::cli
