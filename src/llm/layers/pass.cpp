#include "llm/layers/pass.hpp"

#include "frit/ops.hpp"

namespace frit::llm {

void Pass::keep(const Tensor& rows) {
  for (Tensor* each : {&x, &places.positions, &places.page_table}) *each = take(*each, rows, {.axis = 0});
  places = {places.positions, places.page_table, rows.size(0)};
}

Tensor Pass::scratch(std::string_view use, const Shape& row) const {
  std::vector<int64_t> extents{x.size(0), 1};
  extents.insert(extents.end(), row.begin(), row.end());
  const Shape shape(extents);
  for (const auto& [name, tensor] : scratches) {
    if (name == use && tensor.shape() == shape) return tensor;
  }
  return scratches.emplace_back(use, Tensor::empty(shape, DType::f32, x.device())).second;
}

void Pass::add_projection(const Tensor& input, const Module& matrix) const {
  if (ranks.splits_tensors()) {
    matmul_all_reduce(input, matrix.weight(), x, matrix.bias(), {.group = ranks.tensor_parallel, .out = x});
  } else {
    linear_add(input, matrix.weight(), x, matrix.bias(), {.out = x, .precision = kLayerPrecision});
  }
}

Tensor Norm::operator()(const Tensor& x) const {
  return subtracts_mean ? layer_norm(x, scale.weight(), scale.bias(), {.eps = eps})
                        : rms_norm(x, scale.weight(), {.eps = eps});
}

Tensor Activation::operator()(const Tensor& x, const Tensor& up) const {
  if (name == "silu") return up ? silu_mul(x, up, {.out = x}) : silu(x, {.out = x});
  gelu(x, {.approximate = name == "gelu_tanh" ? "tanh" : "none", .out = x});
  return up ? multiply(x, up, {.out = x}) : x;
}

}  // namespace frit::llm
