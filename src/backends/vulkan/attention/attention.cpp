// Planning attention, and writes to its cache.
#include "kernels/attention.hpp"

#include "core/independent_rows.hpp"
#include "kernels/array/gather.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int kMaxDim = 1024;
/// Keys are split only while there are fewer workgroups than this, so there is a counter for each set of queries.
constexpr int64_t kEnoughGroups = 512;
static_assert(kEnoughGroups <= Timeline::kCounters);
/// Up to this many keys are not worth splitting, and up to the second it pays to give each query a workgroup.
constexpr int64_t kLeastPart = 128;
constexpr int64_t kFewKeys = 4096;

bool plan_attention(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const kernels::AttentionView& sizes = call.sizes;
  if (sizes.dim > kMaxDim || sizes.value_dim > kMaxDim) return false;
  const Adapter& adapter = adapter_of(plan.device());
  const bool aligned = sizes.dim > 0 && is_aligned(call.q) && is_aligned(call.keys) && is_aligned(call.values);
  const int64_t row_vectors = ceil_div(std::max(sizes.dim, sizes.value_dim), 8);
  const int team = 1 << log_covering(row_vectors, adapter.warp_size());
  const int64_t vectors = ceil_div(row_vectors, team);
  const bool has_registers = aligned && vectors == 1;
  const int64_t sharing = sizes.tokens * sizes.group_size;
  const int queries = has_registers && sharing >= (call.capacity() > kFewKeys ? 2 : 16) ? 4 : 1;
  const int keys = has_registers && !call.mask && (!call.page_table || call.keys.size(2) % 4 == 0) ? 4 : 1;
  const int64_t kv_heads = sizes.kv_heads();
  const int64_t sets = kv_heads * sizes.tile_count(queries);
  // A few tokens split their keys as one would, so that their sums do not depend on each other or on `queries`.
  const bool is_few = call.page_table && sizes.rows() <= kIndependentRows && sets <= Timeline::kCounters;
  // A prompt's are never split, so that its sums do not depend on what else is in the call.
  const bool is_prompt = call.page_table && sizes.tokens >= 4 * kIndependentRows;
  const int64_t most_parts = is_few      ? 4 * kEnoughGroups / std::max(sizes.heads, 16)
                             : is_prompt ? 1
                                         : kEnoughGroups / sets;
  const int64_t parts = std::max<int64_t>(std::min(most_parts, ceil_div(call.capacity(), kLeastPart)), 1);
  const Tensor partials =
      parts > 1 ? plan.temporary({sets * parts, queries, sizes.value_dim + 2}, DType::f32) : Tensor();
  const int threads = adapter.is_software()    ? std::max(4 * team, adapter.warp_size())
                      : queries > 1 && !is_few ? 128
                                               : kThreads;
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    d.set_threads(threads);
    if (is_float8(call.keys.dtype())) d.specialise();
    const shaders::Attention shader{.q = d.reads(call.q),
                                    .keys = d.reads(call.keys),
                                    .values = d.reads(call.values),
                                    .y = d.writes(call.y),
                                    .partials = d.writes(partials),
                                    .positions = d.reads(call.positions),
                                    .lengths = d.reads(call.lengths),
                                    .mask = d.reads(call.mask),
                                    .sinks = d.reads(call.sinks),
                                    .starts = d.reads(call.starts),
                                    .paging = d.paging(call.keys, call.page_table),
                                    .arrivals = d.counters(parts > 1),
                                    .offset = sizes.offset,
                                    .window = sizes.window,
                                    .sequences = sizes.sequences,
                                    .tokens = sizes.tokens,
                                    .tiles = sizes.tile_count(queries),
                                    .kv_heads = kv_heads,
                                    .group_size = sizes.group_size,
                                    .dim = sizes.dim,
                                    .value_dim = sizes.value_dim,
                                    .parts = parts,
                                    .least_part = kLeastPart,
                                    .scale = sizes.scale,
                                    .softcap = sizes.softcap,
                                    .causal = sizes.causal,
                                    .has_offset = sizes.has_offset,
                                    .options = {.aligned = aligned,
                                                .masked = static_cast<bool>(call.mask),
                                                .queries = queries,
                                                .keys = keys,
                                                .team = team,
                                                .vectors = vectors,
                                                .capped = sizes.softcap != 0,
                                                .flat = sizes.is_flat}};
    d.launch(sets * parts, shader);
  });
  return true;
}

bool plan_write_cache(const ops::WriteCache& given, PlanBuilder& plan) {
  plan.launch([op = kernels::staged(given, plan)](const Run& run) {
    Dispatch d(run);
    const shaders::WriteCache shader{.x = d.reads(op.x),
                                     .cache = d.writes(op.cache),
                                     .positions = d.reads(op.positions),
                                     .paging = d.paging(op.cache, op.page_table),
                                     .count = op.x.elements(),
                                     .tokens = op.x.size(1),
                                     .heads = op.x.size(2),
                                     .dim = op.x.size(3)};
    d.launch_threads(op.x.elements(), shader);
  });
  return true;
}

const kernels::AttentionRegistration attention(kernel_table(), plan_attention, 1);
const Kernel<ops::WriteCache> write_cache(kFloats, plan_write_cache);

}  // namespace
}  // namespace frit::vulkan
