// Planning the operators that make, unmake and lay out block formats.
#include "kernels/formats/lookup.hpp"
#include "kernels/formats/quantize.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

void plan_lookup(const kernels::LookupCall& call, PlanBuilder& plan) {
  const int64_t columns = call.y.size(1);
  require(columns <= INT32_MAX, "a row has {} values, above the limit of 2^31 - 1", columns);
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    const shaders::Lookup shader{
        .table = d.reads(call.table),
        .ids = d.reads(call.ids),
        .y = d.writes(call.y),
        .rows = call.y.size(0),
        .table_rows = call.table.size(0),
        .faults = d.faults(),
        .codebooks = Dispatch::codebooks(),
        .columns = columns,
        .fault = call.fault,
        .options = {.table = layout_of(call.table), .aligned = is_aligned(call.table, 16) && is_aligned(call.y, 16)}};
    d.launch_threads(call.y.size(0) * ceil_div(columns, 16), shader);
  });
}

/// Packing moves the blocks' bodies to the front of their row, as blocks.glsl describes.
void plan_layout(const Tensor& from, const Tensor& to, PlanBuilder& plan) {
  const DTypeInfo& format = info(from.dtype());
  const int64_t blocks = from.size(1) / format.values;
  const int64_t rest = format.bytes % 16;
  const int64_t body = format.bytes - rest;
  const bool is_rest_last = DTypeSet{DType::q2_k, DType::q3_k, DType::q6_k}.contains(from.dtype());
  const auto part = [&](const Tensor& x, bool is_rest) {
    const int64_t size = is_rest ? rest : body;
    const int64_t in_file = is_rest_last ? (is_rest ? body : 0) : (is_rest ? 0 : rest);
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
    Dispatch d(run);
    d.launch_threads(
        blocks, shaders::Quantize{.x = d.reads(x), .y = d.writes(y), .blocks = blocks, .options = {.format = dtype}});
  });
  return true;
}

const Kernel<ops::Quantize> quantize(kernels::kWrittenBlocks, plan_quantize);
const Kernel<ops::Dequantize> dequantize(kBlocks, kernels::plan_lookup<ops::Dequantize, plan_lookup>);
const Kernel<ops::Embedding> embedding(kWeights, kernels::plan_lookup<ops::Embedding, plan_lookup>);
const Kernel<ops::Pack> pack(kWeights, kernels::plan_pack<plan_layout>);
const Kernel<ops::Unpack> unpack(kWeights, kernels::plan_unpack<plan_layout>);

}  // namespace
}  // namespace frit::vulkan
