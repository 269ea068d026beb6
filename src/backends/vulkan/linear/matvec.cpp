// Planning the mat-vec.
#include "args/quantized.hpp"
#include "core/independent_rows.hpp"
#include "kernels/formats/lookup.hpp"
#include "vulkan/attention/rope_and_cache.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int64_t kGroupsWanted = 512;
/// For each workgroup whose teams are whole warps. The least gives one to each warp of 32.
constexpr int64_t kLeastItems = 8;
constexpr int64_t kMostItems = 64;
/// A run of 16 columns takes this much shared memory. Room is given in large steps, as each size is a pipeline.
constexpr int64_t kRunBytes = 24;
constexpr int64_t kColumnStep = 4096;

constexpr int64_t kMostJoined = 32;
constexpr int64_t kJoinedColumnStep = 128;

/// Beside the runs, shared memory has two words for each joined expert, and what warp.glsl and workgroup.glsl keep: a
/// vec4 for each warp, and perhaps for each thread.
bool has_room_for(int64_t runs, const Adapter& adapter) {
  const int64_t vectors = kThreads / adapter.warp_size() + (adapter.has_full_subgroups ? 1 : kThreads);
  return runs * kRunBytes + 8 * kMostJoined + 16 * vectors <= adapter.properties.limits.maxComputeSharedMemorySize;
}

/// A router's rows are too few to keep the GPU busy a warp at a time.
bool shares_items(const Projection& call, const Tensor& weight) {
  constexpr int64_t kFewRows = 512;
  constexpr int64_t kLeastColumns = 1024;
  return call.epilogue == Epilogue::store && !is_block(weight.dtype()) && weight.size(0) <= kFewRows &&
         weight.size(1) >= kLeastColumns;
}

Tensor multiplied_form(PlanBuilder& plan, const Tensor& weight) {
  if (weight && is_block(weight.dtype()) && !weight.is_packed()) return plan(ops::Pack{weight});
  return kernels::weight_rows(plan, weight);
}

int64_t runs_for(const Tensor& weight, int64_t joined = 1) {
  const int64_t columns = joined * round_up(weight.size(1), kJoinedColumnStep);
  return kernels::has_quants(weight.dtype()) ? round_up(columns, kColumnStep) / 16 : 4;
}

/// How many lanes share an item. A narrow row needs only a few. Half a warp takes more steps, but may leave fewer lanes
/// idle in the last, which pays if there are many items.
int team_for(const Tensor& weight, int64_t joined, int64_t items_of_token, const Adapter& adapter) {
  constexpr int64_t kUnitColumns = 64;
  constexpr int64_t kManyItems = 4096;
  const int warp = adapter.warp_size();
  if (!kernels::has_quants(weight.dtype())) return warp;
  const int64_t units = joined * round_up(weight.size(1), kJoinedColumnStep) / kUnitColumns;
  if (units <= warp) return std::max(1 << log_covering(units, warp), std::min(warp, 4));
  return units <= warp + warp / 2 && items_of_token >= kManyItems ? warp / 2 : warp;
}

bool covers(const Projection& call, const Adapter& adapter) {
  if (call.x.size(-1) == 0) return false;
  const auto kind_of = [](const Tensor& each) {
    return std::pair(is_block(each.dtype()), kernels::has_quants(each.dtype()));
  };
  for (const auto& [weight, bias, y] : call.matrices) {
    const bool is_mixed = kind_of(weight) != kind_of(call.matrices[0].weight);
    if (std::max(weight.size(0), weight.size(1)) > INT32_MAX || (is_mixed && call.epilogue == Epilogue::gate) ||
        !has_room_for(runs_for(weight), adapter))
      return false;
  }
  if (!call.attention) return true;
  // A head that must be normalised whole is spread over several workgroups.
  const ops::NormQkvRope& op = *call.attention;
  return !op.q_norm_weight && !op.k_norm_weight && !op.v_norm_weight && fits_rotary_shaders(op);
}

/// The dispatch that gives the output of matrix `index`. Those of one call need no barrier between them.
void plan_matrix(const Projection& call, size_t index, PlanBuilder& plan, const Choices& choices = {}) {
  const int64_t joined = choices.gates ? choices.gates.size(1) : 1;
  const Tensor weight = multiplied_form(plan, call.matrices[index].weight);
  const Tensor up_weight = call.epilogue == Epilogue::gate ? multiplied_form(plan, call.matrices[1].weight) : Tensor();
  const Tensor bias = ops::dense_rows(plan, call.matrices[index].bias);
  const Tensor up_bias = up_weight ? ops::dense_rows(plan, call.matrices[1].bias) : Tensor();
  const int64_t tokens = choices.ids ? choices.ids.elements() / joined : call.x.size(0);
  const int64_t rows = weight.size(0) / std::max<int64_t>(choices.experts, 1);
  const ops::NormQkvRope heads = call.attention.value_or(ops::NormQkvRope());
  const Tensor cache = index == 0 ? Tensor() : index == 1 ? heads.key_cache : heads.value_cache;
  const Tensor y = cache ? cache : ops::output_as(plan, call.matrices[index].y, {tokens, rows});
  const Tensor frequencies = index < 2 ? heads.frequencies : Tensor();
  const int64_t items = up_weight ? rows : ceil_div(rows, 2);
  const bool is_shared = choices.experts == 0 && shares_items(call, weight);
  const Adapter& adapter = adapter_of(plan.device());
  const int64_t choices_each = choices.ids && !choices.gates ? choices.ids.size(1) : 1;
  const int team = team_for(weight, joined, items * choices_each, adapter);
  const int64_t teams = adapter.warp_size() / team;
  const int64_t each =
      is_shared ? 1
                : std::min(round_up(ceil_div(items * tokens, kGroupsWanted), kLeastItems * teams), kMostItems * teams);
  const bool aligned =
      is_aligned(call.x, 16) && is_aligned(call.norm_weight) && is_aligned(weight) && is_aligned(up_weight);
  plan.launch([=, has_integer_dot = adapter.has_integer_dot](const Run& run) {
    Dispatch d(run);
    if (has_integer_dot) d.set_form("matvec_integer_dot");
    const shaders::Matvec shader{.x = d.reads(call.x),
                                 .norm_weight = d.reads(call.norm_weight),
                                 .weight = d.reads(weight),
                                 .up_weight = d.reads(up_weight),
                                 .bias = d.reads(bias),
                                 .up_bias = d.reads(up_bias),
                                 .residual = d.reads(call.residual),
                                 .y = d.writes(y),
                                 .positions = d.reads(heads.positions),
                                 .frequencies = d.reads(frequencies),
                                 .expert_ids = d.reads(choices.ids),
                                 .gates = d.reads(choices.gates),
                                 .paging = d.paging(cache, cache ? heads.page_table : Tensor()),
                                 .codebooks = Dispatch::codebooks(),
                                 .experts = choices.experts,
                                 .choices_per_row = choices.gates ? joined : tokens / call.x.size(0),
                                 .tokens = tokens,
                                 .rows = rows,
                                 .columns = weight.size(1),
                                 .items = items,
                                 .items_each = each,
                                 .eps = call.eps,
                                 .limit = call.activation.limit,
                                 .magnitude = heads.magnitude,
                                 .dim = call.attention ? heads.key_cache.size(3) : 0,
                                 .rotary_pairs = frequencies ? frequencies.size(0) : 0,
                                 .tokens_per_sequence = call.attention ? heads.positions.size(1) : 0,
                                 .interleaved = heads.style == "interleaved",
                                 .options = {.weight = layout_of(weight),
                                             .up_weight = layout_of(up_weight),
                                             .aligned = aligned,
                                             .normalises = static_cast<bool>(call.norm_weight),
                                             .has_heads = call.attention.has_value(),
                                             .runs = runs_for(weight, joined),
                                             .activation = call.activation.kind,
                                             .experts = choices.gates         ? 2
                                                        : choices.experts > 0 ? 1
                                                                              : 0,
                                             .shares_items = is_shared,
                                             .team = team}};
    // The last workgroup only prefetches.
    d.launch(tokens * ceil_div(items, each) + 1, shader);
  });
}

}  // namespace

bool plan_matvec(const Projection& given, PlanBuilder& plan) {
  if (given.tokens() > kIndependentRows || !covers(given, adapter_of(plan.device()))) return false;
  Projection call = given;
  for (Tensor* x : {&call.x, &call.residual}) *x = ops::input_rows(plan, *x);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight);
  if (auto& op = call.attention) {
    for (Tensor* x : {&op->positions, &op->frequencies, &op->page_table}) *x = ops::contiguous(plan, *x);
  }
  for (size_t i = 0; i < (call.epilogue == Epilogue::gate ? 1 : call.matrices.size()); ++i) plan_matrix(call, i, plan);
  return true;
}

bool takes_chosen_rows(const Projection& call, Device device) {
  const auto is_ready = [](const Projection::Matrix& each) {
    return !is_block(each.weight.dtype()) || each.weight.is_packed();
  };
  return covers(call, adapter_of(device)) && std::ranges::all_of(call.matrices, is_ready);
}

bool joins_choices(const Projection& call, int64_t choices_each, Device device) {
  const Tensor& weight = call.matrices[0].weight;
  return kernels::has_quants(weight.dtype()) && choices_each <= kMostJoined &&
         has_room_for(runs_for(weight, choices_each), adapter_of(device));
}

void plan_chosen_rows(const Projection& given, const Choices& choices, PlanBuilder& plan) {
  Projection call = given;
  for (Tensor* x : {&call.x, &call.residual}) *x = ops::input_rows(plan, *x);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight);
  plan_matrix(call, 0, plan,
              {choices.experts, ops::contiguous(plan, choices.ids), ops::contiguous(plan, choices.gates)});
}

}  // namespace frit::vulkan
