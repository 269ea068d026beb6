// Planning the operators that make, unmake and lay out block formats.
#include "shared/lookup.hpp"
#include "shared/quantize.hpp"
#include "vulkan/dispatch.hpp"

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
        .add(static_cast<int>(columns))
        .options(layout_of(call.table), is_aligned(call.table, 16) && is_aligned(call.y, 16))
        .launch_threads(call.y.size(0) * ceil_div(columns, 16));
  });
}

/// Packing moves a loose f16 behind the block's words.
void plan_layout(const Tensor& from, const Tensor& to, PlanBuilder& plan) {
  const DType dtype = from.dtype();
  const int64_t bytes = info(dtype).bytes;
  const int64_t moved = info(dtype).values == 32 ? bytes % 4 : 0;
  const auto part = [&](const Tensor& x, bool is_half) {
    const int64_t size = x.is_packed() ? packed_block_bytes(dtype) : bytes;
    const Tensor blocks =
        TensorAccess::bytes_of(x, {x.size(0), x.size(1) / info(dtype).values, bytes}, {x.byte_strides()[0], size, 1});
    const int64_t split = x.is_packed() ? bytes - moved : moved;
    return is_half == x.is_packed() ? blocks.slice(2, split, bytes) : blocks.slice(2, 0, split);
  };
  for (const bool is_half : {false, true}) ops::copy_into(plan, part(from, is_half), part(to, is_half));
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
