// The operators of a mixture of experts, as the CPU's and CUDA's kernels see them.
#pragma once

#include "core/integers.hpp"
#include "kernels/array/order.hpp"
#include "kernels/binding.hpp"
#include "kernels/projection.hpp"
#include "ops/experts/experts.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

struct Routing {
  Rows logits;
  Floats bias;
  Floats expert_scale;
  float* gates;
  int32_t* expert_ids;
  int experts;
  int k;
  /// Both are 1 unless they rule out some experts.
  int groups;
  int top_groups;
  float scale;
  bool is_softmax;
  bool renormalize;
  Order<uint32_t> order;

  /// If not, the logits rank the experts.
  FRIT_ANYWHERE bool ranks_by_score() const { return bias || groups > 1; }
  /// It holds a rank's order above its owner's, so no two are equal. The best has the largest.
  FRIT_ANYWHERE uint64_t key_of(float rank, int owner) const {
    return uint64_t{order.key(same_bits<uint32_t>(rank))} << 32 | static_cast<uint32_t>(experts - owner);
  }
  /// A softmax's has yet to be divided by the total. `top` is the best logit.
  FRIT_ANYWHERE float score(float logit, float top) const {
    return is_softmax ? expf(logit - top) : 1 / (1 + expf(-logit));
  }
  FRIT_ANYWHERE float biased(float score, int expert) const { return bias ? score + bias[expert] : score; }
  FRIT_ANYWHERE float scale_of(int expert) const { return expert_scale ? expert_scale[expert] * scale : scale; }

  /// From the sum of its two best `ranks`, which is NaN if any is.
  FRIT_ANYWHERE uint64_t key_of_group(const float* ranks, int group) const {
    const int size = experts / groups;
    float best = -kInfinity;
    float second = -kInfinity;
    bool has_nan = false;
    for (int expert = group * size; expert < (group + 1) * size; ++expert) {
      const float rank = ranks[expert];
      has_nan = has_nan || rank != rank;
      second = fmaxf(second, fminf(best, rank));
      best = fmaxf(best, rank);
    }
    return key_of(has_nan ? NAN : best + second, group);
  }
  /// An expert's key, which is below that of any rank if its group is not among the best.
  FRIT_ANYWHERE uint64_t key_in_groups(float rank, int expert, const uint64_t* group_keys) const {
    const uint64_t own = group_keys[expert / (experts / groups)];
    int place = 0;
    for (int group = 0; group < groups; ++group) place += group_keys[group] > own ? 1 : 0;
    return place < top_groups ? key_of(rank, expert) : experts - expert;
  }
};

/// `launch(run, tokens, routing)` routes every token.
template <class Launch>
void plan_route(const ops::MoeRoute& op, PlanBuilder& plan, Launch launch) {
  const Tensor logits = ops::input_rows(plan, op.logits);
  const Tensor bias = ops::dense_rows(plan, op.bias);
  const Tensor expert_scale = ops::dense_rows(plan, op.expert_scale);
  const Tensor gates = ops::output_as(plan, op.gates, {op.gates.elements()});
  const Tensor ids = ops::output_as(plan, op.expert_ids, gates.shape());
  plan.launch([=](const Run& run) {
    launch(run, logits.size(0),
           Routing{.logits = rows(run, logits),
                   .bias = floats(run, bias),
                   .expert_scale = floats(run, expert_scale),
                   .gates = run.data<float>(gates),
                   .expert_ids = run.data<int32_t>(ids),
                   .experts = static_cast<int>(logits.size(1)),
                   .k = static_cast<int>(op.k),
                   .groups = ops::limits_groups(op) ? static_cast<int>(op.groups) : 1,
                   .top_groups = ops::limits_groups(op) ? static_cast<int>(op.top_groups) : 1,
                   .scale = static_cast<float>(op.scale),
                   .is_softmax = op.scoring == "softmax",
                   .renormalize = op.renormalize,
                   .order = {DType::f32, false}});
  });
}

/// A stable counting sort of the choices by expert. Those that do not count come last, as one more expert.
struct Grouping {
  Indices expert_ids;
  const uint8_t* mask;
  int32_t* counts;
  int32_t* route;
  /// For each row, its token, or -1.
  int32_t* tokens;
  int choices;
  int k;
  int experts;
  Faults faults;

  FRIT_ANYWHERE int group_of(int choice) const {
    if (mask != nullptr && mask[choice] == 0) return experts;
    const int64_t id = expert_ids[choice];
    return faults.check(id, experts, Fault::expert_id) ? static_cast<int>(id) : experts;
  }
  FRIT_ANYWHERE void place(int choice, int group, int row) const {
    route[choice] = group < experts ? row : -1;
    tokens[row] = group < experts ? choice / k : -1;
  }
};

/// All of moe_permute but its rows. It gives the token of each. `Launch` also gets room for a number for each group.
template <void (*Launch)(const Run&, const Grouping&, int32_t*)>
Tensor plan_grouping(const ops::MoePermute& op, PlanBuilder& plan) {
  const int64_t choices = op.expert_ids.elements();
  const Tensor ids = ops::contiguous(plan, op.expert_ids);
  const Tensor mask = ops::contiguous(plan, ops::choice_mask(op.mask, op.expert_ids));
  const Tensor counts = ops::output_as(plan, op.counts, op.counts.shape());
  const Tensor route = ops::output_as(plan, op.route, {choices});
  Tensor tokens = plan.temporary({choices, 1}, DType::i32);
  const Tensor scratch = plan.temporary({op.experts + 1}, DType::i32);
  plan.launch([=](const Run& run) {
    Launch(run,
           {indices(run, ids), run.data<uint8_t>(mask), run.data<int32_t>(counts), run.data<int32_t>(route),
            run.data<int32_t>(tokens), static_cast<int>(choices), static_cast<int>(ids.size(1)),
            static_cast<int>(counts.size(0)), faults(run)},
           run.data<int32_t>(scratch));
  });
  return tokens;
}

template <void (*Launch)(const Run&, const Grouping&, int32_t*)>
bool plan_permute(const ops::MoePermute& op, PlanBuilder& plan) {
  plan(ops::MoeUnpermute{.rows = op.x, .route = plan_grouping<Launch>(op, plan), .y = op.rows});
  return true;
}

struct Combining {
  Rows rows;
  Indices route;
  Floats gates;
  Rows shared;
  Rows y;
  int64_t row_count;
  int64_t k;
  int64_t width;
  Faults faults;

  FRIT_ANYWHERE bool has_row(int64_t row) const { return row != -1 && faults.check(row, row_count, Fault::expert_row); }
  FRIT_ANYWHERE float gate_of(int64_t choice) const { return gates ? gates[choice] : 1.0F; }

  /// Calls `add(row, gate)` for each of the token's choices that counts.
  template <class Add>
  FRIT_ANYWHERE void for_each_choice(int64_t token, const Add& add) const {
    for (int64_t choice = token * k; choice < (token + 1) * k; ++choice) {
      const int64_t row = route[choice];
      if (has_row(row)) add(rows[row], gate_of(choice));
    }
  }
};

inline ops::MoeUnpermute staged(const ops::MoeUnpermute& op, PlanBuilder& plan) {
  return {ops::dense_rows(plan, op.rows), ops::contiguous(plan, op.route), ops::contiguous(plan, op.gates),
          ops::dense_rows(plan, op.shared), ops::output_rows(plan, op.y)};
}

inline Combining bind_combining(const Run& run, const ops::MoeUnpermute& op) {
  return {rows(run, op.rows), indices(run, op.route), floats(run, op.gates), rows(run, op.shared), rows(run, op.y),
          op.rows.size(0),    op.route.size(1),       op.y.size(1),          faults(run)};
}

/// Some rows of one expert. The rows after the last expert's have the expert -1, and an unused tile has no rows.
struct RowTile {
  int32_t first;
  int32_t rows;
  int32_t expert;
};

/// Cuts each expert's rows into tiles of at most `height`. It is called for each expert, and once more for the rest.
struct TileCutter {
  Indices counts;
  RowTile* tiles;
  int64_t tile_count;
  int64_t experts;
  int64_t rows;
  int height;
  Faults faults;

  FRIT_ANYWHERE void operator()(int64_t expert) const {
    int64_t first = 0;
    int64_t next = 0;
    for (int64_t earlier = 0; earlier < expert; ++earlier) {
      const int count = count_of(earlier, first);
      first += count;
      next += count / height + (count % height != 0 ? 1 : 0);
    }
    const int64_t end = expert < experts ? first + count_of(expert, first) : rows;
    for (; first < end; first += height) {
      tiles[next++] = {static_cast<int32_t>(first), static_cast<int32_t>(end - first < height ? end - first : height),
                       static_cast<int32_t>(expert < experts ? expert : -1)};
    }
    while (expert == experts && next < tile_count) tiles[next++] = {0, 0, -1};
  }

  /// A count that does not fit is a fault, and is taken as 0.
  FRIT_ANYWHERE int count_of(int64_t expert, int64_t first) const {
    const int64_t count = counts[expert];
    const bool fits = faults.check(count, rows + 1, Fault::expert_count) &&
                      faults.check(first + count, rows + 1, Fault::expert_count);
    return fits ? static_cast<int>(count) : 0;
  }
};

/// Plans the cutting, and gives the tiles as [as many as any counts can make, 3].
template <class Loop>
Tensor plan_row_tiles(PlanBuilder& plan, const Tensor& given, int64_t rows, int64_t height) {
  const Tensor counts = ops::contiguous(plan, given);
  Tensor tiles = plan.temporary({std::min(rows, rows / height + counts.size(0) + 1), 3}, DType::i32);
  plan.launch([=](const Run& run) {
    Loop::launch(run, counts.size(0) + 1,
                 TileCutter{indices(run, counts), run.data<RowTile>(tiles), tiles.size(0), counts.size(0), rows,
                            static_cast<int>(height), faults(run)});
  });
  return tiles;
}

/// The weights of all experts as one matrix: packed, or with dense rows.
inline Tensor stacked_weights(PlanBuilder& plan, const Tensor& weight, int alignment = 1) {
  return weight.is_packed() ? weight : ops::input_rows(plan, weight, alignment);
}

/// Their biases as one vector.
inline Tensor stacked_biases(PlanBuilder& plan, const Tensor& bias) {
  return bias ? ops::reshaped(plan, bias, {bias.elements()}) : bias;
}

inline Projection as_projection(const ops::GroupedMatmul& op, PlanBuilder& plan, int alignment = 1) {
  const Tensor bias = stacked_biases(plan, op.bias);
  return {.x = op.x,
          .matrices = {{stacked_weights(plan, op.weight, is_block(op.weight.dtype()) ? 1 : alignment), bias, op.y}},
          .precision = precision_called(op.precision),
          .counts = op.counts};
}

/// The two products of moe_experts, each with a row for each choice and an f32 result.
struct ExpertProducts {
  /// The first has `op.x` as its input, and the norm.
  ExpertProducts(const ops::MoeExperts& op, const Tensor& counts, PlanBuilder& plan) {
    const int64_t choices = op.expert_ids.elements();
    const Tensor hidden = plan.temporary({choices, op.down_weight.size(-1)}, DType::f32);
    gate_up = {.x = op.x,
               .norm_weight = op.norm_weight,
               .eps = op.eps,
               .matrices = {{stacked_weights(plan, op.gate_weight), stacked_biases(plan, op.gate_bias), hidden},
                            {stacked_weights(plan, op.up_weight), stacked_biases(plan, op.up_bias)}},
               .precision = precision_called(op.precision),
               .epilogue = Epilogue::gate,
               .activation = GatedActivation::called(op.activation, op.limit),
               .counts = counts};
    down = {.x = hidden,
            .matrices = {{stacked_weights(plan, op.down_weight), stacked_biases(plan, op.down_bias),
                          plan.temporary({choices, op.x.size(1)}, DType::f32)}},
            .precision = gate_up.precision,
            .counts = counts};
  }

  Projection gate_up;
  Projection down;
};

/// moe_experts for a backend whose `Planner` takes grouped projections with no norm.
template <void (*Planner)(const Projection&, PlanBuilder&)>
bool plan_experts(const ops::MoeExperts& op, PlanBuilder& plan) {
  const ops::MoePermute permuted = ops::permuted_input(plan, op);
  ExpertProducts products(op, permuted.counts, plan);
  products.gate_up.x = permuted.rows;
  products.gate_up.norm_weight = {};
  Planner(products.gate_up, plan);
  Planner(products.down, plan);
  ops::combine_experts(plan, op, products.down.matrices[0].y, permuted.route);
  return true;
}

}  // namespace frit::kernels
