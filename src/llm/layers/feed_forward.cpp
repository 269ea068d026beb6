#include "llm/layers/feed_forward.hpp"

#include "frit/ops/layer.hpp"
#include "frit/ops/linear.hpp"

namespace frit::llm {
namespace {

Tensor expand(const FeedForward& block, const Tensor& x) {
  const auto& [norm, gate, up, down, activation] = block;
  if (gate && !norm.subtracts_mean && !gate.bias() && !up.bias()) {
    return norm_gate_up(x, norm.scale.weight(), gate.weight(), up.weight(),
                        {.eps = norm.eps, .activation = activation.name});
  }
  const Tensor normed = norm(x);
  const Tensor hidden = linear(normed, up.weight(), up.bias());
  return gate ? activation(linear(normed, gate.weight(), gate.bias()), hidden) : activation(hidden);
}

}  // namespace

void FeedForward::run(const Pass& pass) const { pass.add_projection(expand(*this, pass.x), down); }

}  // namespace frit::llm
