// Planning the mat-vec.
#include "args/quantized.hpp"
#include "kernels/formats/lookup.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int64_t kFewTokens = 8;
constexpr int64_t kGroupsWanted = 512;
/// For each workgroup. The least gives one to each subgroup of 32.
constexpr int64_t kLeastItems = 8;
constexpr int64_t kMostItems = 64;
/// A run of 16 columns takes this much shared memory. Room is given in large steps, as each size is a pipeline.
constexpr int64_t kRunBytes = 24;
constexpr int64_t kColumnStep = 4096;
constexpr int64_t kOtherSharedBytes = 2048;

Tensor multiplied_form(PlanBuilder& plan, const Tensor& weight) {
  if (weight && is_block(weight.dtype()) && !weight.is_packed()) return plan(ops::Pack{weight});
  return shared::weight_rows(plan, weight);
}

Projection staged(Projection call, PlanBuilder& plan) {
  call.x = ops::input_rows(plan, call.x);
  call.residual = ops::input_rows(plan, call.residual);
  for (Tensor* x : {&call.weight, &call.up_weight}) *x = multiplied_form(plan, *x);
  for (Tensor* x : {&call.norm_weight, &call.bias}) *x = ops::dense_rows(plan, *x);
  for (Tensor* x : {&call.heads.positions, &call.heads.frequencies, &call.heads.page_table})
    *x = ops::contiguous(plan, *x);
  if (!call.heads.page_table) call.y = ops::output_as(plan, call.y, {call.x.size(0), call.weight.size(0)});
  return call;
}

}  // namespace

bool plan_matvec(const Projection& given, PlanBuilder& plan) {
  const Adapter& adapter = adapter_of(plan.device());
  const int64_t rows = given.weight.size(0);
  const int64_t columns = given.weight.size(1);
  const bool rounds = is_block(given.weight.dtype());
  const int64_t runs = rounds ? round_up(columns, kColumnStep) / 16 : 4;
  if (ops::row_shape(given.x)[0] > kFewTokens || columns == 0 || std::max(rows, columns) > INT32_MAX ||
      runs * kRunBytes + kOtherSharedBytes > adapter.properties.limits.maxComputeSharedMemorySize ||
      (given.up_weight && is_block(given.up_weight.dtype()) != rounds))
    return false;
  const Projection call = staged(given, plan);
  const int64_t tokens = call.x.size(0);
  const int64_t items = call.up_weight ? rows : ceil_div(rows, 2);
  const int64_t each = std::min<int64_t>(round_up(ceil_div(items * tokens, kGroupsWanted), kLeastItems), kMostItems);
  const bool aligned =
      is_aligned(call.x, 16) && is_aligned(call.norm_weight) && is_aligned(call.weight) && is_aligned(call.up_weight);
  plan.launch([=, shader = adapter.has_integer_dot ? "matvec_integer_dot" : "matvec"](const Run& run) {
    const Heads& heads = call.heads;
    Dispatch(run, shader)
        .reads(call.x)
        .reads(call.norm_weight)
        .reads(call.weight)
        .reads(call.up_weight)
        .reads(call.bias)
        .reads(call.residual)
        .writes(call.y)
        .reads(heads.positions)
        .reads(heads.frequencies)
        .add_paging(heads.page_table ? call.y : Tensor(), heads.page_table)
        .add_words(tokens, rows, columns, items, each)
        .add(static_cast<float>(call.eps))
        .add_words(heads.dim, heads.frequencies ? heads.frequencies.size(0) : 0,
                   heads.positions ? heads.positions.size(1) : 0, heads.interleaved)
        .options(layout_of(call.weight), layout_of(call.up_weight), aligned, static_cast<bool>(call.norm_weight),
                 heads.dim > 0, runs)
        .launch(tokens * ceil_div(items, each));
  });
  return true;
}

}  // namespace frit::vulkan
