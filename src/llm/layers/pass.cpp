#include "llm/layers/pass.hpp"

#include "frit/ops.hpp"

namespace frit::llm {

void Pass::keep_last(int64_t count) {
  for (Tensor* each : {&x, &positions}) *each = each->slice(1, each->size(1) - count, each->size(1));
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
