#include "kernels/attention.hpp"

#include "ops/attention/attention.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

Heads bind_heads(const Run& run, const Tensor& x) {
  return {floats(run, x), x.size(0) > 1 ? x.stride(0) : 0, x.stride(1), x.stride(2)};
}

/// `q` and `y` are [sequences, tokens, heads, dim].
AttentionCall stage(PlanBuilder& plan, const auto& op, const Tensor& q, const Tensor& keys, const Tensor& values,
                    const Tensor& y, int alignment) {
  AttentionCall call;
  call.q = ops::dense_rows(plan, q, alignment);
  call.keys = ops::dense_rows(plan, keys, alignment);
  call.values = ops::dense_rows(plan, values, alignment);
  call.y = ops::output_as(plan, y, y.shape(), alignment);
  call.sinks = ops::contiguous(plan, op.sinks);
  AttentionView& sizes = call.sizes;
  sizes.sequences = q.size(0);
  sizes.tokens = q.size(1);
  sizes.heads = static_cast<int>(q.size(2));
  sizes.group_size = static_cast<int>(q.size(2) / keys.size(1));
  sizes.dim = static_cast<int>(q.size(3));
  sizes.value_dim = static_cast<int>(y.size(3));
  sizes.scale = static_cast<float>(ops::attention_scale(op));
  sizes.softcap = static_cast<float>(op.softcap.value_or(0));
  sizes.window = op.window.value_or(0);
  return call;
}

AttentionCall describe(PlanBuilder& plan, const ops::Attention& op, int alignment) {
  AttentionCall call = stage(plan, op, op.q.swap_axes(1, 2), op.k, op.v, op.y.swap_axes(1, 2), alignment);
  call.lengths = ops::contiguous(plan, op.key_lengths);
  if (op.mask) call.mask = op.mask.broadcast_to(op.q.shape().with(3, op.k.size(2))).swap_axes(1, 2);
  call.sizes.causal = op.causal;
  call.sizes.has_offset = op.offset.has_value();
  call.sizes.offset = op.offset.value_or(0);
  return call;
}

AttentionCall describe(PlanBuilder& plan, const ops::PagedAttention& op, int alignment) {
  AttentionCall call = stage(plan, op, op.q, op.key_cache, op.value_cache, op.y, alignment);
  call.page_table = ops::contiguous(plan, op.page_table);
  call.positions = ops::contiguous(plan, op.positions);
  call.starts = ops::contiguous(plan, op.starts);
  call.sizes.is_flat = static_cast<bool>(op.starts);
  call.sizes.sequences = op.page_table.size(0);
  call.sizes.causal = true;
  return call;
}

template <class Op>
void enter(KernelTable& table, AttentionPlanner planner, int alignment) {
  const auto plan = [=](const void* arguments, PlanBuilder& builder) {
    const Op& op = *static_cast<const Op*>(arguments);
    const bool fits_ints = std::max({op.q.size(1), op.q.size(2), op.q.size(3), op.y.size(3)}) <= INT32_MAX;
    return fits_ints && planner(describe(builder, op, alignment), builder);
  };
  table[&Op::schema] = {kFloats, plan};
}

}  // namespace

AttentionView AttentionCall::bind(const Run& run) const {
  AttentionView view = sizes;
  view.q = bind_heads(run, q);
  view.y = bind_heads(run, y);
  view.keys = bind_cache(run, keys);
  view.values = bind_cache(run, values);
  view.paging = bind_paging(run, keys, page_table);
  view.positions = indices(run, positions);
  view.lengths = indices(run, lengths);
  view.starts = indices(run, starts);
  view.sinks = run.data<float>(sinks);
  view.mask = run.data(mask);
  view.mask_dtype = mask.dtype();
  std::copy(mask.byte_strides().begin(), mask.byte_strides().end(), view.mask_byte_strides);
  return view;
}

AttentionRegistration::AttentionRegistration(KernelTable& table, AttentionPlanner planner, int alignment) {
  enter<ops::Attention>(table, planner, alignment);
  enter<ops::PagedAttention>(table, planner, alignment);
}

}  // namespace frit::kernels
