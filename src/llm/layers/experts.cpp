#include "llm/layers/experts.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Ranks that hold different experts each route their share of the tokens, which is `x`.
void run_on_other_ranks(const Experts& block, const Tensor& x, const MoeRouteResult& routed, const Tensor& every_token,
                        const Group& group) {
  // With at most a token on each rank, this capacity is enough, and a decode step's counts stay on the device.
  const auto capacity = every_token.size(0) <= group.size() ? std::optional(block.top_k) : std::nullopt;
  const int64_t experts = block.router.weight().size(0);
  const auto sent = moe_dispatch(block.norm(x), routed.expert_ids, experts, {.capacity = capacity, .group = group});
  const auto product = [&](const Tensor& rows, const Module& matrix) {
    return grouped_matmul(rows, matrix.weight(), sent.counts, {}, {.precision = kLayerPrecision});
  };
  const Tensor hidden = block.activation(product(sent.rows, block.gate), product(sent.rows, block.up));
  const Tensor sums =
      moe_combine(product(hidden, block.down), sent.route, routed.gates, x, {.capacity = capacity, .group = group});
  all_gather(sums, {.group = group, .out = every_token});
}

}  // namespace

void Experts::run(const Pass& pass) const {
  const Tensor every_token = as_rows(pass.x);
  const Share own = pass.ranks.expert_parallel.share(every_token.size(0));
  const Tensor x = every_token.slice(0, own.first, own.last);
  const Tensor logits = norm_linear(x, norm.scale.weight(), router.weight(), {.eps = norm.eps, .precision = "high"});
  const MoeRouteResult routed = moe_route(logits, top_k, {.renormalize = renormalize});
  if (pass.ranks.splits_experts()) return run_on_other_ranks(*this, x, routed, every_token, pass.ranks.expert_parallel);
  // Ranks that split each expert add up their results before the residual.
  const Tensor residual = pass.ranks.splits_tensors() ? Tensor() : x;
  const Tensor y = moe_experts(x, routed.expert_ids, routed.gates, gate.weight(), up.weight(), down.weight(),
                               {.residual = residual,
                                .norm_weight = norm.scale.weight(),
                                .eps = norm.eps,
                                .activation = activation.name,
                                .precision = kLayerPrecision,
                                .out = residual});
  if (!residual) add(x, all_reduce(y, {.group = pass.ranks.tensor_parallel}), {.out = x});
}

}  // namespace frit::llm
