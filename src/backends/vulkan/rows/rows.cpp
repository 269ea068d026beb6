// Planning the norms, softmax, rope and sample.
#include "args/ops/arange.hpp"
#include "kernels/norm.hpp"
#include "kernels/rope.hpp"
#include "kernels/sampling.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

enum class RowKind : uint8_t { rms, centred, softmax };

void plan_rows_as(RowKind kind, const kernels::NormCall& call, PlanBuilder& plan) {
  const std::array tensors{&call.x, &call.residual, &call.weight, &call.bias, &call.y, &call.sum};
  const bool aligned = std::all_of(tensors.begin(), tensors.end(), [](const Tensor* x) { return is_aligned(*x); });
  // A thread holds 16 values. Few sizes are used, as each is a pipeline.
  const int64_t width = call.x.size(1);
  const int warp = adapter_of(plan.device()).warp_size();
  const int threads = width <= int64_t{16} * warp ? warp : width <= 1024 ? std::max(warp, 64) : kThreads;
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    d.set_threads(threads);
    const shaders::Norm shader{.x = d.reads(call.x),
                               .residual = d.reads(call.residual),
                               .weight = d.reads(call.weight),
                               .bias = d.reads(call.bias),
                               .y = d.writes(call.y),
                               .sum = d.writes(call.sum),
                               .width = width,
                               .eps = call.eps,
                               .options = {.kind = kind,
                                           .aligned = aligned,
                                           .adds = static_cast<bool>(call.residual),
                                           .bias_has_rows = call.bias && call.bias.rank() == 2}};
    d.launch(call.x.size(0), shader);
  });
}

void plan_rows(const kernels::NormCall& call, PlanBuilder& plan) {
  plan_rows_as(call.centred ? RowKind::centred : RowKind::rms, call, plan);
}

bool plan_softmax(const ops::Softmax& op, PlanBuilder& plan) {
  plan_rows_as(RowKind::softmax, kernels::softmax_rows(op, plan), plan);
  return true;
}

bool plan_rope(const ops::Rope& given, PlanBuilder& plan) {
  constexpr int64_t kThreadsWanted = 1 << 17;
  ops::Rope placed = given;
  if (!given.positions) placed.positions = plan(ops::Arange{.start = given.x.size(-3)});
  plan.launch([call = kernels::RopeCall(placed, plan)](const Run& run) {
    const ops::Rope& op = call.op();
    const int64_t tokens = call.x().size(0);
    const int64_t heads = op.x.size(-2);
    const int64_t dim = op.x.size(-1);
    const bool aligned = dim % 8 == 0 && call.pairs() % 8 == 0 && is_aligned(call.x()) && is_aligned(call.y());
    const int64_t units = (dim - call.pairs()) / (aligned ? 8 : 1);
    const int64_t band = std::clamp<int64_t>(tokens * heads * units / kThreadsWanted, 2, 16);
    const double log_ratio = -std::log(op.base) / static_cast<double>(std::max<int64_t>(call.pairs(), 1));
    const auto high = static_cast<float>(log_ratio);
    Dispatch d(run);
    const shaders::Rope shader{.x = d.reads(call.x()),
                               .y = d.writes(call.y()),
                               .positions = d.reads(op.positions),
                               .frequencies = d.reads(op.frequencies),
                               .cosines = d.reads(op.cos),
                               .sines = d.reads(op.sin),
                               .tokens = tokens,
                               .heads = heads,
                               .dim = dim,
                               .pairs = call.pairs(),
                               .band = band,
                               .table_rows = op.cos ? op.cos.size(0) : -1,
                               .faults = d.faults(),
                               .log_ratio_high = high,
                               .log_ratio_low = log_ratio - high,
                               .interleaved = op.style == "interleaved",
                               .options = {.pairs = aligned ? 8 : 1}};
    d.launch_threads(tokens * ceil_div(heads, band) * units, shader);
  });
  return true;
}

bool plan_sample(const ops::Sample& given, PlanBuilder& plan) {
  plan.launch([call = kernels::SampleCall(given, plan)](const Run& run) {
    const ops::Sample& op = call.op();
    const kernels::SampleView view = call.bind(run);
    Dispatch d(run);
    const shaders::Sample shader{.logits = d.reads(op.logits),
                                 .counter = d.reads(op.counter),
                                 .history = d.reads(op.history),
                                 .settings = d.reads(op.settings),
                                 .seeds = d.reads(op.seeds),
                                 .penalties = d.reads(op.penalties),
                                 .mask = d.reads(op.mask),
                                 .scores = d.writes(call.scores()),
                                 .tokens = d.writes(op.tokens),
                                 .history_length = view.history_length,
                                 .usual_top_k = view.usual.top_k,
                                 .usual_top_p = view.usual.top_p * 0x1p63,
                                 .usual_least_mass = view.usual.least_mass,
                                 .seed = for_shader(view.seed),
                                 .faults = d.faults(),
                                 .vocabulary = view.vocabulary,
                                 .usual_temperature = view.usual.temperature,
                                 .usual_penalty = view.penalty,
                                 .is_strict = view.is_strict};
    d.launch(call.count(), shader);
  });
  return true;
}

const Kernel<ops::RmsNorm> rms_norm(kFloats, kernels::plan_norm<ops::RmsNorm, plan_rows>);
const Kernel<ops::AddRmsNorm> add_rms_norm(kFloats, kernels::plan_norm<ops::AddRmsNorm, plan_rows>);
const Kernel<ops::RmsNormAdd> rms_norm_add(kFloats, kernels::plan_norm<ops::RmsNormAdd, plan_rows>);
const Kernel<ops::LayerNorm> layer_norm(kFloats, kernels::plan_norm<ops::LayerNorm, plan_rows>);
const Kernel<ops::Softmax> softmax(kFloats, plan_softmax);
const Kernel<ops::Rope> rope(kFloats, plan_rope);
const Kernel<ops::Sample> sample(kFloats, plan_sample);

}  // namespace
}  // namespace frit::vulkan
