#include "args/tensor_parallel.hpp"

#include "args/ops/rms_norm.hpp"
#include "ops/norm/norm.hpp"
#include "ops/staging.hpp"
#include "ops/tensor_parallel/product.hpp"

namespace frit::ops {
namespace {

/// How many rows of a product lie under one entry of its first axis.
int64_t rows_in_entry(const Tensor& x) { return x.shape().without(-1).without(0).elements(); }

/// The rule of a product that is summed over the ranks. It gives the shape of the whole sum.
Shape check_summed_product(const Check& check, const auto& op, DType result) {
  check.min_rank(op.x, 1, "[..., inputs]");
  const Shape shape = op.x.shape().with(-1, check_product(check, op, op.x.size(-1)));
  agree(check, *op.group, "{} {} from {}, {}, {}", result, shape, op.x.dtype(), op.bias ? "a bias" : "no bias",
        chunk_terms(op.chunks));
  return shape;
}

}  // namespace

void infer(AllGatherMatmul& op, const Check& check) {
  check.min_rank(op.x, 2, "[rows, ..., inputs]");
  const int64_t outputs = check_product(check, op, op.x.size(-1));
  agree(check, *op.group, "{}, scales {}, {}", terms_of(op.x, 0), terms_of(op.x_scale, 0), chunk_terms(op.chunks));
  const auto& rows = check.negotiation().gather(*op.group, {op.x.size(0)});
  const Shape all = op.x.shape().with(0, joined_shares(rows).back().last);
  check.shape(op.gathered, all, "the rows of all ranks");
  check.output(op.y, all.with(-1, outputs), result_dtype(op, op.x));
}

void decompose(const AllGatherMatmul& op, PlanBuilder& plan) {
  const Group& group = *op.group;
  const std::vector<Negotiation::Numbers>& entries = plan.negotiation().gathered(group);
  Traffic traffic(group);
  for (int away = 0; away < group.size(); ++away) {
    for (int home = 0; home < group.size(); ++home) {
      if (home == away) traffic.start_chunks_here(away);
      traffic.add(home, {0, entries[home][0] * rows_in_entry(op.x)}, away);
    }
  }
  const Activations own = activations_of(op).flattened(plan);
  const Weight weight = weight_of(op).ready_for(plan, own);
  const ReshapedOutput y(plan, op.y, row_shape(op.y));
  Activations all = own.temporary(plan, 0, y.size(0));
  std::optional<ReshapedOutput> kept;
  if (op.gathered) all.values = kept.emplace(plan, op.gathered, all.values.shape());
  const Stage gather = [&](Chunk chunk, Exchange& exchange) {
    traffic.outward(exchange, own.values, all.values, chunk);
    traffic.outward(exchange, own.scales, all.scales, chunk);
  };
  const Stage product = [&](Chunk chunk, Exchange&) {
    for (const Share rows : traffic.window(chunk)) multiply(plan, all.rows(rows), weight, rows_of(y, rows));
  };
  overlap(plan, chunks_for(op.chunks, plan, group.size(), y.size(0)), {gather, product});
  y.commit(plan);
  if (kept) kept->commit(plan);
}

void infer(MatmulReduceScatter& op, const Check& check) {
  check.min_rank(op.x, 2, "[rows, ..., inputs]");
  const DType dtype = result_dtype(op, op.x);
  const Shape whole = check_summed_product(check, op, dtype);
  check.output(op.y, whole.with(0, op.group->share(whole[0]).size()), dtype);
}

void decompose(const MatmulReduceScatter& op, PlanBuilder& plan) {
  const Group& group = *op.group;
  Traffic traffic(group);
  for (int away = 0; away < group.size(); ++away) {
    for (int home = 0; home < group.size(); ++home) {
      const int64_t rows = share_of(op.x.size(0), group.size(), home).size() * rows_in_entry(op.x);
      traffic.add(home, {away * rows, (away + 1) * rows}, away);
      // A rank's own rows need not travel, so they come last.
      if (home == away) traffic.start_chunks_here(away);
    }
  }
  const Activations x = activations_of(op).flattened(plan);
  const Weight weight = weight_of(op).summed_over(group).ready_for(plan, x);
  const ReshapedOutput y(plan, op.y, row_shape(op.y));
  const DType dtype = partial_dtype(op.x, y.dtype());
  const Tensor partial = plan.temporary({x.values.size(0), y.size(1)}, dtype);
  const Tensor arrived = plan.temporary({group.size() * y.size(0), y.size(1)}, dtype);
  const Stage product = [&](Chunk chunk, Exchange& exchange) {
    for (const Share rows : traffic.window(chunk)) multiply(plan, x.rows(rows), weight, rows_of(partial, rows));
    traffic.homeward(exchange, partial, arrived, chunk);
  };
  overlap(plan, chunks_for(op.chunks, plan, group.size(), partial.size(0)), {product});
  std::vector<Tensor> terms(group.size());
  for (int rank = 0; rank < group.size(); ++rank)
    terms[rank] = rows_of(arrived, share_of(arrived.size(0), group.size(), rank));
  fold(plan, terms, y);
  y.commit(plan);
}

void infer(MatmulAllReduce& op, const Check& check) {
  const DType dtype = result_dtype(op, op.residual ? op.residual : op.x);
  const Shape shape = check_summed_product(check, op, dtype);
  check.shape(op.residual, shape, "the shape of the product");
  agree(check, *op.group, "residual {}", terms_of(op.residual));
  check.output(op.y, shape, dtype);
}

void decompose(const MatmulAllReduce& op, PlanBuilder& plan) {
  const Activations x = activations_of(op).flattened(plan);
  const Weight weight = weight_of(op).summed_over(*op.group).ready_for(plan, x);
  const ReshapedOutput y(plan, op.y, row_shape(op.y));
  const auto product = [&](Share rows) {
    Tensor partial = plan.temporary({rows.size(), y.size(1)}, partial_dtype(op.x, y.dtype()));
    multiply(plan, x.rows(rows), weight, partial);
    return partial;
  };
  overlap(plan, chunks_for(op.chunks, plan, op.group->size(), y.size(0)),
          all_reduce_stages(plan, *op.group, product, reshaped(plan, op.residual, y.shape()), y));
  y.commit(plan);
}

void infer(MatmulAllReduceAddRmsNorm& op, const Check& check) {
  const Shape shape = check_summed_product(check, op, op.residual.dtype());
  check.shape(op.residual, shape, "the shape of the product");
  check_norm(check, op.residual, op.norm_weight, op.eps);
  agree(check, *op.group, "eps {}", op.eps);
  check.output(op.y, shape);
  check.output(op.sum, shape);
}

void decompose(const MatmulAllReduceAddRmsNorm& op, PlanBuilder& plan) {
  plan(MatmulAllReduce{op.x, op.weight, op.residual, op.bias, op.x_scale, op.weight_scale, op.zero_point,
                       op.sum.dtype(), op.chunks, op.group, op.sum});
  plan(RmsNorm{.x = op.sum, .weight = op.norm_weight, .eps = op.eps, .y = op.y});
}

}  // namespace frit::ops
