// Planning attention, and writes to its cache.
#include "kernels/attention.hpp"

#include "kernels/array/gather.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int kMaxDim = 512;
/// Keys are split only while there are fewer workgroups than this, so there is a counter for each set of queries.
constexpr int64_t kEnoughGroups = 512;
static_assert(kEnoughGroups <= Timeline::kCounters);
/// Up to this many keys are not worth splitting, and up to the second it pays to give each query a workgroup.
constexpr int64_t kLeastPart = 128;
constexpr int64_t kFewKeys = 4096;

bool plan_attention(const shared::AttentionCall& call, PlanBuilder& plan) {
  const shared::AttentionView& sizes = call.sizes;
  if (sizes.dim > kMaxDim || sizes.value_dim > kMaxDim) return false;
  const Adapter& adapter = adapter_of(plan.device());
  const bool aligned = sizes.dim > 0 && is_aligned(call.q) && is_aligned(call.keys) && is_aligned(call.values);
  const int64_t row_octets = ceil_div(std::max(sizes.dim, sizes.value_dim), 8);
  const int team = 1 << log_covering(row_octets, static_cast<int>(adapter.properties11.subgroupSize));
  const int64_t octets = ceil_div(row_octets, team);
  const bool has_registers = aligned && octets == 1;
  const int64_t sharing = sizes.tokens * sizes.share;
  const int queries = has_registers && sharing >= (call.capacity() > kFewKeys ? 2 : 16) ? 4 : 1;
  const int keys = has_registers && !call.mask && (!call.page_table || call.keys.size(2) % 4 == 0) ? 4 : 1;
  const int64_t kv_heads = sizes.heads / sizes.share;
  const int64_t sets = sizes.sequences * kv_heads * ceil_div(sharing, queries);
  const int64_t parts = std::max<int64_t>(std::min(kEnoughGroups / sets, ceil_div(call.capacity(), kLeastPart)), 1);
  const Tensor partials =
      parts > 1 ? plan.temporary({sets * parts, queries, sizes.value_dim + 2}, DType::f32) : Tensor();
  const int threads = adapter.is_software() ? 4 * team : queries > 1 ? 128 : kThreads;
  plan.launch([=](const Run& run) {
    Dispatch(run, "attention")
        .reads(call.q)
        .reads(call.keys)
        .reads(call.values)
        .writes(call.y)
        .writes(partials)
        .reads(call.positions)
        .reads(call.lengths)
        .reads(call.mask)
        .add_paging(call.keys, call.page_table)
        .add_counters(parts > 1)
        .add(sizes.offset, sizes.window)
        .add_words(sizes.tokens, kv_heads, sizes.share, sizes.dim, sizes.value_dim, parts, kLeastPart)
        .add(sizes.scale, sizes.causal, sizes.has_offset)
        .options(aligned, static_cast<bool>(call.mask), queries, keys, team, octets)
        .threads(threads)
        .launch(sets * parts);
  });
  return true;
}

bool plan_write_cache(const ops::WriteCache& given, PlanBuilder& plan) {
  plan.launch([op = shared::staged(given, plan)](const Run& run) {
    Dispatch(run, "write_cache")
        .reads(op.x)
        .writes(op.cache)
        .reads(op.positions)
        .add_paging(op.cache, op.page_table)
        .add(op.x.elements(), op.x.size(1), op.x.size(2), op.x.size(3))
        .launch_threads(op.x.elements());
  });
  return true;
}

const shared::AttentionRegistration attention(kernels(), plan_attention, 1);
const Kernel<ops::WriteCache> write_cache(shared::kFloats, plan_write_cache);

}  // namespace
}  // namespace frit::vulkan
