// Planning the operators that make, unmake and lay out block formats.
#include "kernels/formats/lookup.hpp"
#include "kernels/formats/quantize.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

using shared::kWeights;

void plan_lookup(const shared::LookupCall& call, PlanBuilder& plan) {
  const int64_t columns = call.y.size(1);
  require(columns <= INT32_MAX, "a row has {} values, above the limit of 2^31 - 1", columns);
  plan.launch([=](const Run& run) {
    Dispatch(run, "lookup")
        .reads(call.table)
        .reads(call.ids)
        .writes(call.y)
        .add(call.y.size(0), call.table.size(0))
        .add_faults()
        .add_words(columns, call.fault)
        .options(layout_of(call.table), is_aligned(call.table, 16) && is_aligned(call.y, 16))
        .launch_threads(call.y.size(0) * ceil_div(columns, 16));
  });
}

/// Packing moves the blocks' bodies to the front of their row, as blocks.glsl describes.
void plan_layout(const Tensor& from, const Tensor& to, PlanBuilder& plan) {
  const DTypeInfo& format = info(from.dtype());
  const int64_t blocks = from.size(1) / format.values;
  const int64_t rest = format.bytes % 16;
  const int64_t body = format.bytes - rest;
  const auto part = [&](const Tensor& x, bool is_rest) {
    const int64_t size = is_rest ? rest : body;
    const int64_t in_file = format.values == 32 ? (is_rest ? 0 : rest) : (is_rest ? body : 0);
    const int64_t start = !x.is_packed() ? in_file : is_rest ? blocks * body : 0;
    const int64_t stride = x.byte_strides()[0];
    const Tensor rows = TensorAccess::bytes_of(x, {x.size(0), blocks * format.bytes}, {stride, 1});
    return TensorAccess::restrided(rows.slice(1, start, start + size), {x.size(0), blocks, size},
                                   {stride, x.is_packed() ? size : format.bytes, 1});
  };
  ops::copy_into(plan, part(from, false), part(to, false));
  if (rest > 0) ops::copy_into(plan, part(from, true), part(to, true));
}

bool plan_quantize(const ops::Quantize& op, PlanBuilder& plan) {
  const Tensor x = ops::contiguous(plan, op.x);
  const Tensor y = ops::output_as(plan, op.weight.block_bytes(), {static_cast<int64_t>(op.weight.bytes())});
  plan.launch([x, y, dtype = op.dtype](const Run& run) {
    const int64_t blocks = x.elements() / info(dtype).values;
    Dispatch(run, "quantize").reads(x).writes(y).add(blocks, info(dtype).bytes).options(dtype).launch_threads(blocks);
  });
  return true;
}

const Kernel<ops::Quantize> quantize(shared::kWrittenBlocks, plan_quantize);
const Kernel<ops::Dequantize> dequantize(shared::kBlocks, shared::plan_lookup<ops::Dequantize, plan_lookup>);
const Kernel<ops::Embedding> embedding(kWeights, shared::plan_lookup<ops::Embedding, plan_lookup>);
const Kernel<ops::Pack> pack(kWeights, shared::plan_pack<plan_layout>);
const Kernel<ops::Unpack> unpack(kWeights, shared::plan_unpack<plan_layout>);

}  // namespace
}  // namespace frit::vulkan
