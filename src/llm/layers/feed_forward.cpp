#include "llm/layers/feed_forward.hpp"

#include "frit/ops/layer.hpp"
#include "frit/ops/linear.hpp"

namespace frit::llm {

Tensor FeedForward::hidden(const Pass& pass) const {
  const Tensor& x = pass.x;
  if (gate && !norm.subtracts_mean && !gate.bias() && !up.bias()) {
    return norm_gate_up(x, norm.scale.weight(), gate.weight(), up.weight(),
                        {.eps = norm.eps,
                         .out = pass.scratch("hidden", {gate.weight().size(0)}),
                         .activation = activation.name,
                         .precision = kLayerPrecision});
  }
  const Tensor normed = norm(x);
  const auto product = [&](const Module& matrix) {
    return linear(normed, matrix.weight(), matrix.bias(), {.precision = kLayerPrecision});
  };
  return gate ? activation(product(gate), product(up)) : activation(product(up));
}

void FeedForward::run(const Pass& pass) const { pass.add_projection(hidden(pass), down, post_norm); }

}  // namespace frit::llm
