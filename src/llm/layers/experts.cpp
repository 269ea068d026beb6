#include "llm/layers/experts.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

Tensor run_experts(const Experts& block, const Tensor& rows, const Tensor& counts) {
  const Tensor gate = grouped_matmul(rows, block.gate.weight(), counts);
  const Tensor hidden = block.activation(gate, grouped_matmul(rows, block.up.weight(), counts));
  return grouped_matmul(hidden, block.down.weight(), counts);
}

}  // namespace

void Experts::run(const Pass& pass) const {
  // Ranks that hold different experts each route their share of the tokens.
  const Group& group = pass.ranks.expert_parallel;
  const int64_t experts = router.weight().size(0);
  const Tensor every_token = as_rows(pass.x);
  const Share own = group.share(every_token.size(0));
  const Tensor x = every_token.slice(0, own.first, own.last);
  const Tensor normed = norm(x);
  const auto [gates, ids] = moe_route(linear(normed, router.weight()), top_k, {.renormalize = renormalize});
  if (pass.ranks.splits_experts()) {
    // With at most a token on each rank, this capacity is enough, and a decode step's counts stay on the device.
    const auto capacity = every_token.size(0) <= group.size() ? std::optional(top_k) : std::nullopt;
    const auto [rows, counts, route] = moe_dispatch(normed, ids, experts, {.capacity = capacity, .group = group});
    const Tensor sums =
        moe_combine(run_experts(*this, rows, counts), route, gates, x, {.capacity = capacity, .group = group});
    all_gather(sums, {.group = group, .out = every_token});
    return;
  }
  const auto [rows, counts, route] = moe_permute(normed, ids, experts);
  const Tensor products = run_experts(*this, rows, counts);
  if (pass.ranks.splits_tensors()) {
    add(x, all_reduce(moe_unpermute(products, route, gates), {.group = pass.ranks.tensor_parallel}), {.out = x});
  } else {
    moe_unpermute(products, route, gates, x, {.out = x});
  }
}

}  // namespace frit::llm
