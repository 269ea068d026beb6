#include "vulkan/attention/rope_and_cache.hpp"

#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {

bool fits_rotary_shaders(const ops::NormQkvRope& op) {
  return op.key_cache.size(3) % 2 == 0 && ops::has_dense_rows(op.key_cache) && ops::has_dense_rows(op.value_cache);
}

void plan_rope_and_cache(const kernels::Projection& call, PlanBuilder& plan) {
  ops::NormQkvRope op = call.attention.value();
  constexpr int64_t kMaxDim = 1024;
  if (!fits_rotary_shaders(op) || op.key_cache.size(3) > kMaxDim || call.tokens() * op.q.size(2) > INT32_MAX)
    return call.finish_rope_and_cache(plan);
  for (Tensor* x : {&op.frequencies, &op.positions, &op.page_table}) *x = ops::contiguous(plan, *x);
  const int64_t dim = op.key_cache.size(3);
  const int64_t tokens = call.tokens();
  const std::array outputs{ops::output_as(plan, op.q, {tokens, op.q.size(2) * dim}), op.key_cache, op.value_cache};
  const std::array norm_weights{ops::dense_rows(plan, op.q_norm_weight), ops::dense_rows(plan, op.k_norm_weight),
                                ops::dense_rows(plan, op.v_norm_weight)};
  const int64_t lanes = adapter_of(plan.device()).warp_size();
  // The three dispatches need no barrier between them.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor cache = i == 0 ? Tensor() : outputs[i];
    const int64_t heads = cache ? cache.size(1) : op.q.size(2);
    plan.launch([=, x = call.matrices[i].y, y = outputs[i], norm_weight = norm_weights[i]](const Run& run) {
      Dispatch d(run);
      if (!adapter_of(x.device()).is_software()) d.specialise();
      const shaders::RopeAndCache shader{
          .x = d.reads(x),
          .norm_weight = d.reads(norm_weight),
          .y = d.writes(y),
          .positions = d.reads(op.positions),
          .frequencies = d.reads(op.frequencies),
          .paging = d.paging(cache, cache ? op.page_table : Tensor()),
          .count = tokens * heads,
          .heads = heads,
          .dim = dim,
          .rotary_pairs = i < 2 ? op.frequencies.size(0) : 0,
          .tokens_per_sequence = op.x.size(1),
          .eps = op.eps,
          .magnitude = op.magnitude,
          .interleaved = op.style == "interleaved",
          .options = {.normalises = static_cast<bool>(norm_weight), .pairs = ceil_div(dim / 2, lanes)}};
      d.launch(ceil_div(tokens * heads, kThreads / lanes), shader);
    });
  }
}

}  // namespace frit::vulkan
