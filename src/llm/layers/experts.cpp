#include "llm/layers/experts.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

Tensor router_logits(const Experts& block, const Tensor& x) {
  return (block.router_norm.scale ? block.router_norm : block.norm).project(x, block.router, "high");
}

/// `logits` are the router's, if they are already known.
MoeRouteResult route(const Experts& block, const Tensor& x, const Tensor& logits) {
  const Experts::Routing& how = block.routing;
  MoeRouteOptions options{.scoring = how.scoring, .renormalize = how.renormalize};
  options.bias = how.bias.weight();
  options.expert_scale = how.expert_scale.weight();
  options.groups = how.groups;
  options.top_groups = how.top_groups;
  options.scale = how.scale;
  return moe_route(logits ? logits : router_logits(block, x), block.top_k, options);
}

MoeExpertsOptions options_of(const Experts& block) {
  MoeExpertsOptions options{.eps = block.norm.eps,
                            .activation = block.activation.name,
                            .limit = block.activation.limit,
                            .precision = kLayerPrecision};
  options.gate_bias = block.gate_bias.weight();
  options.up_bias = block.up_bias.weight();
  options.down_bias = block.down_bias.weight();
  return options;
}

/// For experts that the GPU had no room for.
Tensor mix_on_the_cpu(const Experts& block, const Tensor& x, const MoeRouteResult& routed, const Tensor& residual) {
  const Device cpu = Device::cpu();
  const Tensor normed = block.norm(x).to(cpu);
  Tensor y = moe_experts(normed, routed.expert_ids.to(cpu), routed.gates.to(cpu), block.gate.weight(),
                         block.up.weight(), block.down.weight(), options_of(block))
                 .to(x.device());
  return residual ? add(residual, y, {.out = x}) : y;
}

/// Ranks that hold different experts each route their share of the tokens.
Tensor mix_across_ranks(const Experts& block, const Tensor& every_token, const Tensor& logits, const Group& group,
                        const Tensor& residual) {
  const Share own = group.share(every_token.size(0));
  const Tensor x = every_token.slice(0, own.first, own.last);
  const MoeRouteResult routed = route(block, x, logits ? logits.slice(0, own.first, own.last) : logits);
  // With at most a token on each rank, this capacity is enough, and a decode step's counts stay on the device.
  const auto capacity = every_token.size(0) <= group.size() ? std::optional(block.top_k) : std::nullopt;
  const int64_t experts = block.router.weight().size(0);
  const auto sent = moe_dispatch(block.norm(x), routed.expert_ids, experts, {.capacity = capacity, .group = group});
  const auto product = [&](const Tensor& rows, const Module& matrix, const Module& bias) {
    return grouped_matmul(rows, matrix.weight(), sent.counts, bias.weight(), {.precision = kLayerPrecision});
  };
  const Tensor hidden =
      block.activation(product(sent.rows, block.gate, block.gate_bias), product(sent.rows, block.up, block.up_bias));
  const Tensor sums =
      moe_combine(product(hidden, block.down, block.down_bias), sent.route, routed.gates,
                  residual ? residual.slice(0, own.first, own.last) : residual, {.capacity = capacity, .group = group});
  const Tensor out = residual ? every_token : Tensor::empty(every_token.shape(), DType::f32, x.device());
  return all_gather(sums, {.group = group, .out = out});
}

}  // namespace

Tensor Experts::mix(const Pass& pass, const Tensor& residual, const Tensor& logits) const {
  const Tensor x = as_rows(pass.x);
  if (pass.ranks.splits_experts()) return mix_across_ranks(*this, x, logits, pass.ranks.expert_parallel, residual);
  const MoeRouteResult routed = route(*this, x, logits);
  if (gate.weight().device() != x.device()) return mix_on_the_cpu(*this, x, routed, residual);
  MoeExpertsOptions options = options_of(*this);
  // Ranks that split each expert add up their results before the residual, and only the first adds the last bias.
  if (residual && !pass.ranks.splits_tensors()) {
    options.residual = residual;
    options.out = x;
  }
  options.norm_weight = norm.scale.weight();
  if (pass.ranks.tensor_parallel.rank() > 0) options.down_bias = {};
  Tensor y = moe_experts(x, routed.expert_ids, routed.gates, gate.weight(), up.weight(), down.weight(), options);
  if (!pass.ranks.splits_tensors()) return y;
  y = all_reduce(y, {.group = pass.ranks.tensor_parallel});
  return residual ? add(residual, y, {.out = x}) : y;
}

void Experts::run(const Pass& pass) const {
  const Tensor x = as_rows(pass.x);
  if (!shared) {
    mix(pass, x);
    return;
  }
  // In this order a GPU can work on the shared expert and on the routing together.
  const Tensor hidden = shared->hidden(pass);
  Tensor logits;
  if (shared_gate) {
    const auto products = norm.project_all(x, {router, shared_gate}, "high");
    logits = products[0];
    sigmoid_mul(products[1].expand_dims(1), hidden, {.out = hidden});
  } else {
    logits = router_logits(*this, x);
  }
  const Tensor residual = pass.scratch("with the shared expert", {x.size(1)});
  pass.add_projection_into(residual, hidden, shared->down);
  mix(pass, as_rows(residual), logits);
}

}  // namespace frit::llm
