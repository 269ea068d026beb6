#pragma once

#include "frit/tensor.hpp"

namespace frit {

inline constexpr int kMaxOperands = 4;

/// A few tensors that somebody else holds, so that planning need not copy them. A step must not capture this.
class Operands {
 public:
  Operands() = default;
  template <std::derived_from<Tensor>... Tensors>
  Operands(const Tensors&... tensors) : tensors_{&tensors...}, count_(sizeof...(tensors)) {}

  void push_back(const Tensor& tensor) { tensors_[count_++] = &tensor; }
  int size() const { return count_; }
  const Tensor& operator[](int k) const { return *tensors_[k]; }

 private:
  std::array<const Tensor*, kMaxOperands> tensors_{};
  int count_ = 0;
};

}  // namespace frit
