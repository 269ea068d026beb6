// Planning the recurrent operators.
#include "kernels/recurrent.hpp"

#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

shaders::Runs runs_for_shader(Dispatch& d, const ops::Runs& runs) {
  return {.starts = d.reads(runs.starts),
          .from_slots = d.reads(runs.from_slots),
          .to_slots = d.reads(runs.to_slots),
          .faults = d.faults(),
          .slots = runs.slots,
          .count = runs.from_slots.size(0),
          .tokens = runs.to_slots.size(0)};
}

bool plan_causal_conv(const ops::CausalConv& given, PlanBuilder& plan) {
  constexpr int64_t kTileTokens = 8;
  constexpr int64_t kTileChannels = int64_t{4} * kThreads;
  constexpr int64_t kEnoughTiles = 512;
  const std::optional<ops::CausalConv> staged = kernels::staged(given, plan);
  if (!staged) return false;
  const int64_t across = ceil_div(given.x.size(1), kTileChannels);
  const int64_t height = std::clamp<int64_t>(across * given.x.size(0) / kEnoughTiles, 1, kTileTokens);
  plan.launch([=, op = *staged](const Run& run) {
    Dispatch d(run);
    d.specialise();
    const shaders::CausalConv shader{.x = d.reads(op.x),
                                     .weight = d.reads(op.weight),
                                     .bias = d.reads(op.bias, DType::f32),
                                     .states = d.writes(op.states),
                                     .y = d.writes(op.y),
                                     .runs = runs_for_shader(d, ops::Runs::of(op)),
                                     .channels = op.x.size(1),
                                     .height = height,
                                     .has_silu = op.activation == "silu",
                                     .options = {.taps = op.weight.size(1)}};
    d.launch(across * ceil_div(op.x.size(0), height), shader);
  });
  return true;
}

/// The sizes of delta_rule.comp.
struct DeltaTiling {
  static constexpr int kTeams = 16;
  static constexpr int kRows = 2 * kTeams;

  DeltaTiling(const ops::GatedDeltaRule& op, const Adapter& adapter)
      : team(std::min(8, adapter.warp_size())),
        quads(ceil_div(std::max(op.q.size(2), op.v.size(2)), int64_t{4} * team)) {}

  /// For each token of a chunk: q, k, v and its factors, and what warp.glsl may keep for a team.
  int64_t shared_bytes() const { return kTeams * (16 * (2 * quads + 1) * team + int64_t{4} * kRows + 32); }

  int team;
  int64_t quads;
};

void plan_delta_dispatch(const ops::GatedDeltaRule& op, DeltaTiling tiling, bool scans, bool norms, PlanBuilder& plan) {
  const int64_t groups = op.v.size(1) * (scans ? op.from_slots.size(0) * ceil_div(op.v.size(2), DeltaTiling::kRows)
                                               : ceil_div(op.v.size(0), DeltaTiling::kTeams));
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    d.specialise();
    d.set_threads(DeltaTiling::kTeams * tiling.team);
    const shaders::DeltaRule shader{.q = d.reads(op.q),
                                    .k = d.reads(op.k),
                                    .v = d.reads(op.v),
                                    .a = d.reads(op.a),
                                    .b = d.reads(op.b),
                                    .rate = d.reads(op.rate),
                                    .a_bias = d.reads(op.a_bias),
                                    .states = d.writes(op.states),
                                    .gate = d.reads(op.gate, DType::f32),
                                    .norm_weight = d.reads(op.norm_weight, DType::f32),
                                    .y = d.writes(op.y),
                                    .runs = runs_for_shader(d, ops::Runs::of(op)),
                                    .arrivals = d.counters(scans && norms),
                                    .heads = op.v.size(1),
                                    .key_heads = op.q.size(1),
                                    .key_dim = op.q.size(2),
                                    .value_dim = op.v.size(2),
                                    .q_scale = 1 / std::sqrt(op.q.size(2)),
                                    .unit_eps = ops::kUnitNormEps,
                                    .eps = op.eps,
                                    .is_tiled = op.head_order == "tiled",
                                    .scans = scans,
                                    .norms = norms,
                                    .options = {.team = tiling.team, .quads = tiling.quads}};
    d.launch(groups, shader);
  });
}

bool plan_delta_rule(const ops::GatedDeltaRule& given, PlanBuilder& plan) {
  const Adapter& adapter = adapter_of(plan.device());
  const DeltaTiling tiling(given, adapter);
  if (!kernels::fits_registers(given) || tiling.shared_bytes() > adapter.properties.limits.maxComputeSharedMemorySize)
    return false;
  const std::optional<ops::GatedDeltaRule> op = kernels::staged(given, plan, 16);
  if (!op) return false;
  const bool has_counters = op->from_slots.size(0) * op->v.size(1) <= Timeline::kCounters;
  const bool fuses_norm = op->gate && kernels::is_decode_step(*op, DeltaTiling::kTeams / 2) && has_counters;
  plan_delta_dispatch(*op, tiling, /*scans=*/true, fuses_norm, plan);
  if (op->gate && !fuses_norm) plan_delta_dispatch(*op, tiling, /*scans=*/false, /*norms=*/true, plan);
  return true;
}

const Kernel<ops::CausalConv> causal_conv(kFloats, plan_causal_conv);
const Kernel<ops::GatedDeltaRule> gated_delta_rule(kFloats, plan_delta_rule);

}  // namespace
}  // namespace frit::vulkan
