// Planning the norms, softmax, rope and sample.
#include "args/ops/arange.hpp"
#include "kernels/norm.hpp"
#include "kernels/rope.hpp"
#include "kernels/sampling.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

using shared::kFloats;

enum class RowKind : uint8_t { rms, centred, softmax };

void plan_rows_as(RowKind kind, const shared::NormCall& call, PlanBuilder& plan) {
  const std::array tensors{&call.x, &call.residual, &call.weight, &call.bias, &call.y, &call.sum};
  const bool aligned = std::all_of(tensors.begin(), tensors.end(), [](const Tensor* x) { return is_aligned(*x); });
  // A thread holds 16 values. Few sizes are used, as each is a pipeline.
  const int64_t width = call.x.size(1);
  const auto subgroup = static_cast<int>(adapter_of(plan.device()).properties11.subgroupSize);
  const int threads = width <= int64_t{16} * subgroup ? subgroup : width <= 1024 ? std::max(subgroup, 64) : kThreads;
  plan.launch([=](const Run& run) {
    Dispatch(run, "norm")
        .reads(call.x)
        .reads(call.residual)
        .reads(call.weight)
        .reads(call.bias)
        .writes(call.y)
        .writes(call.sum)
        .add(call.x.size(1), call.eps)
        .options(kind, aligned, static_cast<bool>(call.residual))
        .threads(threads)
        .launch(call.x.size(0));
  });
}

void plan_rows(const shared::NormCall& call, PlanBuilder& plan) {
  plan_rows_as(call.centred ? RowKind::centred : RowKind::rms, call, plan);
}

bool plan_softmax(const ops::Softmax& op, PlanBuilder& plan) {
  plan_rows_as(RowKind::softmax, shared::softmax_rows(op, plan), plan);
  return true;
}

bool plan_rope(const ops::Rope& given, PlanBuilder& plan) {
  constexpr int64_t kThreadsWanted = 1 << 17;
  ops::Rope placed = given;
  if (!given.positions) placed.positions = plan(ops::Arange{.start = given.x.size(-3)});
  plan.launch([call = shared::RopeCall(placed, plan)](const Run& run) {
    const ops::Rope& op = call.op();
    const int64_t tokens = call.x().size(0);
    const int64_t heads = op.x.size(-2);
    const int64_t dim = op.x.size(-1);
    const bool aligned = dim % 8 == 0 && call.pairs() % 8 == 0 && is_aligned(call.x()) && is_aligned(call.y());
    const int64_t units = (dim - call.pairs()) / (aligned ? 8 : 1);
    const int64_t band = std::clamp<int64_t>(tokens * heads * units / kThreadsWanted, 2, 16);
    const double log_ratio = -std::log(op.base) / static_cast<double>(std::max<int64_t>(call.pairs(), 1));
    const auto high = static_cast<float>(log_ratio);
    Dispatch(run, "rope")
        .reads(call.x())
        .writes(call.y())
        .reads(op.positions)
        .reads(op.frequencies)
        .reads(op.cos)
        .reads(op.sin)
        .add(tokens, heads, dim, call.pairs(), band, op.cos ? op.cos.size(0) : -1)
        .add_faults()
        .add(high, static_cast<float>(log_ratio - high), op.style == "interleaved")
        .options(aligned ? 8 : 1)
        .launch_threads(tokens * ceil_div(heads, band) * units);
  });
  return true;
}

bool plan_sample(const ops::Sample& given, PlanBuilder& plan) {
  plan.launch([call = shared::SampleCall(given, plan)](const Run& run) {
    const ops::Sample& op = call.op();
    const shared::SampleView view = call.bind(run);
    Dispatch(run, "sample")
        .reads(op.logits)
        .reads(op.counter)
        .reads(op.history)
        .writes(call.scores())
        .writes(op.tokens)
        .add(view.history_length, view.top_k, static_cast<uint64_t>(view.top_p * 0x1p63), view.least_mass, view.seed)
        .add(view.vocabulary, view.temperature, view.penalty)
        .launch(call.count());
  });
  return true;
}

const Kernel<ops::RmsNorm> rms_norm(kFloats, shared::plan_norm<ops::RmsNorm, plan_rows>);
const Kernel<ops::AddRmsNorm> add_rms_norm(kFloats, shared::plan_norm<ops::AddRmsNorm, plan_rows>);
const Kernel<ops::LayerNorm> layer_norm(kFloats, shared::plan_norm<ops::LayerNorm, plan_rows>);
const Kernel<ops::Softmax> softmax(kFloats, plan_softmax);
const Kernel<ops::Rope> rope(kFloats, plan_rope);
const Kernel<ops::Sample> sample(kFloats, plan_sample);

}  // namespace
}  // namespace frit::vulkan
