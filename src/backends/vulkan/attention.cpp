// Planning attention, and writes to its cache.
#include "shared/attention.hpp"

#include "shared/gather.hpp"
#include "vulkan/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int kMaxDim = 512;
constexpr int64_t kTileKeys = 128;
constexpr int64_t kGroupsWanted = 512;
/// A part has at most this many tiles, which keeps a thread's loops within lavapipe's limit.
constexpr int64_t kMostTiles = 128;

Dispatch& add_paging(Dispatch& dispatch, const Tensor& cache, const Tensor& table) {
  return dispatch.reads(table).add(table ? table.size(1) : 1, cache.size(2), cache.size(0)).add_faults();
}

bool plan_attention(const shared::AttentionCall& call, PlanBuilder& plan) {
  const shared::AttentionView& sizes = call.sizes;
  if (sizes.dim > kMaxDim || sizes.value_dim > kMaxDim) return false;
  const int64_t queries = sizes.sequences * sizes.tokens * sizes.heads;
  const int64_t tiles = ceil_div(call.capacity(), kTileKeys);
  const int64_t parts = std::max({std::min(kGroupsWanted / queries, tiles), ceil_div(tiles, kMostTiles), int64_t{1}});
  const Tensor partials = parts > 1 ? plan.temporary({queries, parts, sizes.value_dim + 2}, DType::f32) : Tensor();
  const bool aligned = is_aligned(call.q) && is_aligned(call.keys) && is_aligned(call.values) && is_aligned(call.y);
  plan.launch([=](const Run& run) {
    const auto launch = [&](bool joins) {
      Dispatch dispatch(run, "attention");
      dispatch.reads(call.q)
          .reads(call.keys)
          .reads(call.values)
          .writes(call.y)
          .writes(partials)
          .reads(call.positions)
          .reads(call.lengths)
          .reads(call.mask);
      add_paging(dispatch, call.keys, call.page_table)
          .add(sizes.offset, sizes.window, static_cast<int>(sizes.tokens), sizes.heads, sizes.share, sizes.dim,
               sizes.value_dim)
          .add(static_cast<int>(parts), sizes.scale, sizes.causal, sizes.has_offset)
          .options(aligned && !joins, joins)
          .launch(joins ? queries : queries * parts);
    };
    launch(false);
    if (parts > 1) launch(true);
  });
  return true;
}

bool plan_write_cache(const ops::WriteCache& given, PlanBuilder& plan) {
  plan.launch([op = shared::staged(given, plan)](const Run& run) {
    Dispatch dispatch(run, "write_cache");
    add_paging(dispatch.reads(op.x).writes(op.cache).reads(op.positions), op.cache, op.page_table)
        .add(op.x.elements(), op.x.size(1), op.x.size(2), op.x.size(3))
        .launch_threads(op.x.elements());
  });
  return true;
}

const shared::AttentionRegistration attention(kernels(), plan_attention, 1);
const Kernel<ops::WriteCache> write_cache(shared::kFloats, plan_write_cache);

}  // namespace
}  // namespace frit::vulkan
