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

/// The options of attention.comp that share out the work.
struct Tiling {
  int threads;
  int queries;
  int team;
  int keys = 1;
  int64_t vectors = 1;
  int64_t parts = 1;
  int64_t least_part = kLeastPart;
  bool is_on_matrix_units = false;
};

/// A prompt's keys are never split, so that its sums do not depend on what else is in the call.
bool is_prompt(const kernels::AttentionCall& call) {
  return call.page_table && call.sizes.tokens >= int64_t{4} * kIndependentRows;
}

std::optional<Tiling> tiling_for_matrix_units(const kernels::AttentionCall& call) {
  constexpr int kLeastTokens = 32, kPiece = 16, kMostDim = 576, kMostValueDim = 512, kGroupThreads = 128;
  const kernels::AttentionView& sizes = call.sizes;
  const auto is_f16 = [](const Tensor& cache) {
    return cache.dtype() == DType::f16 && is_aligned(cache, kPiece) && cache.size(2) % kPiece == 0 &&
           cache.size(2) > 0 && cache.size(0) > 0 && cache.stride(2) > 0 && cache.stride(2) < (1 << 24);
  };
  if (sizes.tokens < kLeastTokens || call.mask || sizes.dim == 0 || sizes.dim > kMostDim ||
      sizes.value_dim > kMostValueDim)
    return {};
  if (!is_f16(call.keys) || !is_f16(call.values) || !is_aligned(call.q) || !is_aligned(call.y)) return {};
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const int queries = widest <= 128 ? 64 : widest <= 256 ? 32 : 16;
  // Only teams split the keys.
  if (!is_prompt(call) && call.capacity() > kFewKeys &&
      sizes.kv_heads() * sizes.tile_count(queries) < kEnoughGroups / 8)
    return {};
  return Tiling{
      .threads = kGroupThreads, .queries = queries, .team = kGroupThreads / queries, .is_on_matrix_units = true};
}

Tiling tiling_for_teams(const kernels::AttentionCall& call, const Adapter& adapter, bool aligned) {
  const kernels::AttentionView& sizes = call.sizes;
  const int64_t row_vectors = ceil_div(std::max(sizes.dim, sizes.value_dim), 8);
  const int team = 1 << log_covering(row_vectors, adapter.warp_size());
  const int64_t vectors = ceil_div(row_vectors, team);
  const bool has_registers = aligned && vectors == 1;
  const int64_t sharing = sizes.tokens * sizes.group_size;
  const int queries = has_registers && sharing >= (call.capacity() > kFewKeys ? 2 : 16) ? 4 : 1;
  const bool takes_several = aligned && !call.mask && (!call.page_table || call.keys.size(2) % 4 == 0);
  const int keys = !takes_several || vectors > 3 ? 1 : vectors > 1 ? 2 : 4;
  // The widest heads take long over each key.
  const int64_t least_part = vectors > 1 && !adapter.is_software() ? kLeastPart / 4 : kLeastPart;
  const int64_t sets = sizes.kv_heads() * sizes.tile_count(queries);
  // A few tokens split their keys as one would, so that their sums do not depend on each other or on `queries`.
  const bool is_few = call.page_table && sizes.rows() <= kIndependentRows && sets <= Timeline::kCounters;
  const int64_t most_parts = is_few            ? 4 * kEnoughGroups / std::max(sizes.heads, 16)
                             : is_prompt(call) ? 1
                                               : kEnoughGroups / sets;
  const int64_t parts = std::max<int64_t>(std::min(most_parts, ceil_div(call.capacity(), least_part)), 1);
  const int threads = adapter.is_software()    ? std::max(4 * team, adapter.warp_size())
                      : queries > 1 && !is_few ? 128
                                               : kThreads;
  return {threads, queries, team, keys, vectors, parts, least_part};
}

bool plan_attention(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const kernels::AttentionView& sizes = call.sizes;
  if (sizes.dim > kMaxDim || sizes.value_dim > kMaxDim) return false;
  const Adapter& adapter = adapter_of(plan.device());
  const bool aligned = sizes.dim > 0 && is_aligned(call.q) && is_aligned(call.keys) && is_aligned(call.values);
  const std::optional<Tiling> on_units = adapter.uses_matrix_units ? tiling_for_matrix_units(call) : std::nullopt;
  const Tiling tiling = on_units ? *on_units : tiling_for_teams(call, adapter, aligned);
  const int64_t tiles = sizes.tile_count(tiling.queries);
  const int64_t groups = sizes.kv_heads() * tiles * tiling.parts;
  const Tensor partials =
      tiling.parts > 1 ? plan.temporary({groups, tiling.queries, sizes.value_dim + 2}, DType::f32) : Tensor();
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    d.set_threads(tiling.threads);
    if (tiling.is_on_matrix_units) d.set_form("attention_matrix_units");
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
                                    .arrivals = d.counters(tiling.parts > 1),
                                    .offset = sizes.offset,
                                    .window = sizes.window,
                                    .sequences = sizes.sequences,
                                    .tokens = sizes.tokens,
                                    .tiles = tiles,
                                    .kv_heads = sizes.kv_heads(),
                                    .group_size = sizes.group_size,
                                    .dim = sizes.dim,
                                    .value_dim = sizes.value_dim,
                                    .parts = tiling.parts,
                                    .least_part = tiling.least_part,
                                    .scale = sizes.scale,
                                    .softcap = sizes.softcap,
                                    .causal = sizes.causal,
                                    .has_offset = sizes.has_offset,
                                    .options = {.aligned = aligned,
                                                .masked = static_cast<bool>(call.mask),
                                                .queries = tiling.queries,
                                                .keys = tiling.keys,
                                                .team = tiling.team,
                                                .vectors = tiling.vectors,
                                                .capped = sizes.softcap != 0,
                                                .flat = sizes.is_flat,
                                                .dim = tiling.is_on_matrix_units ? sizes.dim : 1}};
    d.launch(groups, shader);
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
