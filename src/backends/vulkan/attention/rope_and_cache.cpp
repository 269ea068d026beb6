#include "vulkan/attention/rope_and_cache.hpp"

#include "kernels/rotary_heads.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int64_t kMaxRotaryDim = 1024;

void plan_rotary_heads(const kernels::RotaryHeads& call, PlanBuilder& plan) {
  const int64_t lanes = adapter_of(plan.device()).warp_size();
  const auto is_normalised = [](const kernels::RotaryHeads::Part& part) { return bool(part.norm_weight); };
  const auto* normalised = std::ranges::find_if(call.parts, is_normalised);
  const uint32_t norm_layout = normalised != call.parts.end() ? layout_of(normalised->norm_weight) : 0;
  plan.launch([=](const Run& run) {
    const auto& [queries, keys, values] = call.parts;
    Dispatch d(run);
    const shaders::RopeAndCache shader{
        .q = d.reads(queries.x),
        .k = d.reads(keys.x),
        .v = d.reads(values.x),
        .q_norm_weight = d.reads(queries.norm_weight),
        .k_norm_weight = d.reads(keys.norm_weight),
        .v_norm_weight = d.reads(values.norm_weight),
        .y = d.writes(queries.y),
        .key_cache = d.writes(keys.y),
        .value_cache = d.writes(values.y),
        .positions = d.reads(call.positions),
        .frequencies = d.reads(call.frequencies),
        .paging = d.paging(keys.y, call.page_table),
        .tokens = call.tokens(),
        .query_heads = queries.heads,
        .kv_heads = keys.heads,
        .key_dim = keys.dim(),
        .value_dim = values.dim(),
        .frequency_count = call.frequencies.size(0),
        .tokens_per_sequence = call.positions.size(1),
        .eps = call.eps,
        .magnitude = call.magnitude,
        .interleaved = call.is_interleaved,
        .options = {.norm_weight = norm_layout, .pairs = ceil_div(call.widest_dim() / 2, lanes)}};
    const auto groups_of = [&](const Tensor& x) { return ceil_div(x.size(0), kThreads / lanes); };
    d.launch(groups_of(queries.x) + 2 * groups_of(keys.x), shader);
  });
}

bool plan_latent_rope(const ops::LatentRope& op, PlanBuilder& plan) {
  const auto fits = [](int64_t dim) { return dim > 0 && dim % 2 == 0 && dim <= kMaxRotaryDim; };
  if (!fits(op.q.size(3)) || !fits(op.norm_weight.size(0)) || !ops::has_dense_rows(op.cache)) return false;
  if (std::max(op.q.elements(), op.kv.elements()) > INT32_MAX) return false;
  plan_rotary_heads(kernels::RotaryHeads::of(op, plan), plan);
  return true;
}

const Kernel<ops::LatentRope> latent_rope(kFloats, plan_latent_rope);

}  // namespace

bool fits_rotary_shaders(const ops::NormQkvRope& op) {
  return op.key_cache.size(3) % 2 == 0 && ops::has_dense_rows(op.key_cache) && ops::has_dense_rows(op.value_cache);
}

void plan_rope_and_cache(const kernels::Projection& call, PlanBuilder& plan) {
  const ops::NormQkvRope op = call.attention.value();
  if (!fits_rotary_shaders(op) || op.key_cache.size(3) > kMaxRotaryDim || call.tokens() * op.q.size(2) > INT32_MAX)
    return call.finish_rope_and_cache(plan);
  const std::array products{call.matrices[0].y, call.matrices[1].y, call.matrices[2].y};
  plan_rotary_heads(kernels::RotaryHeads::of(op, products, plan), plan);
}

}  // namespace frit::vulkan
