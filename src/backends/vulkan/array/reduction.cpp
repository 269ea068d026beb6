// Planning reductions, running sums and sorts.
#include "kernels/array/reduction.hpp"

#include "args/sorting.hpp"
#include "kernels/array/order.hpp"
#include "vulkan/array/chain.hpp"

namespace frit::vulkan {
namespace {

constexpr int64_t kThreadsWanted = 1 << 18;
/// A thread takes this many steps. lavapipe ends a shader's loops, all together, after 65,535.
constexpr int64_t kLeastSteps = 16;
constexpr int64_t kMostSteps = 1024;
/// The same where each step is a chain, which has loops of its own, on a software device.
constexpr int64_t kMostChainSteps = 24;
constexpr int64_t kScanPart = 64;

/// Who folds which elements.
struct FoldWork {
  explicit FoldWork(const kernels::Reduction& r);

  bool fours;
  uint32_t across;
  uint32_t team;
  int64_t steps;
  int64_t part_length;
  int64_t parts;
};

FoldWork::FoldWork(const kernels::Reduction& r) {
  const int64_t results = r.kept.elements();
  const int64_t length = r.along.elements();
  fours = !r.by_columns && r.along.sizes[0] % 4 == 0 &&
          fits_fours(r.x_dtype, r.along.byte_strides[0][0],
                     ops::address_bits(r.x) | stride_bits(r.kept, 0, 0) | stride_bits(r.along, 0, 1));
  const int64_t batch = fours ? 4 : 1;
  across = r.by_columns ? log_covering(results, 32) : 0;
  team = log_covering(std::min(ceil_div(length, batch * kLeastSteps), std::max<int64_t>(32, kThreadsWanted / results)),
                      kThreads >> across);
  const int64_t step = batch << team;
  // A long row needs a second dispatch anyway, and short parts are done sooner.
  const int64_t least_steps = length / step > 4 * kLeastSteps ? kLeastSteps / 4 : kLeastSteps;
  steps = std::clamp(length / step * (results << team) / kThreadsWanted, least_steps, kMostSteps);
  part_length = step * steps;
  parts = std::max<int64_t>(ceil_div(length, part_length), 1);
}

/// With a chain, x is not in memory.
void plan_fold(const kernels::Reduction& r, const FoldWork& work, const std::optional<ShaderChain>& chain,
               PlanBuilder& plan) {
  const int64_t results = r.kept.elements();
  const int64_t parts = work.parts;
  const Tensor partials = parts > 1 ? plan.temporary({results, parts, kernels::kStateBytes}, DType::u8) : Tensor();
  plan.launch([=](const Run& run) {
    const auto launch = [&](bool merges, uint32_t side_by_side, uint32_t members) {
      const kernels::Formula& formula = r.formula;
      Dispatch d(run, lane_of(formula.lane));
      const shaders::View x = d.reads(chain ? Tensor() : r.x, r.x_dtype);
      const shaders::FoldCall call{.y = d.writes(r.y, r.y_dtype),
                                   .partials = d.writes(partials),
                                   .kept = for_shader(r.kept),
                                   .along = for_shader(r.along),
                                   .results = results,
                                   .elements = r.along.elements(),
                                   .part_length = work.part_length,
                                   .parts = parts,
                                   .flip = formula.flip,
                                   .across = side_by_side,
                                   .team = members,
                                   .term = formula.term,
                                   .finish = formula.finish,
                                   .skips_nan = formula.skips_nan,
                                   .correction = formula.correction};
      const int64_t threads = round_up(results, 1 << side_by_side) * (merges ? 1 : parts) << members;
      if (chain && !merges) {
        d.launch_threads(threads, shaders::ChainFold{.chain = chain->bind(d, "chain_fold_specialised"),
                                                     .call = call,
                                                     .options = {.fold = formula.fold, .by_fours = work.fours}});
      } else {
        d.launch_threads(
            threads, shaders::Fold{
                         .x = x,
                         .call = call,
                         .options = {.fold = formula.fold, .by_fours = work.fours && !merges, .merges_parts = merges}});
      }
    };
    launch(false, work.across, work.team);
    if (parts > 1) launch(true, 0, log_covering(ceil_div(parts, 4), kThreads));
  });
}

void plan_reduction(const kernels::Reduction& r, PlanBuilder& plan) { plan_fold(r, FoldWork(r), {}, plan); }

bool plan_chain_fold(const Chain& chain, const kernels::Reduction& r, PlanBuilder& plan) {
  const FoldWork work(r);
  if (work.steps > kMostChainSteps && adapter_of(plan.device()).is_software()) return false;
  const std::optional<ShaderChain> planned = ShaderChain::of(chain, kernels::ChainWalk::over(chain, r), work.fours);
  if (!planned || planned->lane() != DType::f32 || r.formula.lane != DType::f32) return false;
  plan_fold(r, work, planned, plan);
  return true;
}

bool plan_scan(const ops::CumulativeSum& op, PlanBuilder& plan) {
  const kernels::Scan scan = kernels::prepare_scan(op, plan);
  const Shape& shape = scan.x.shape();
  const int64_t parts = ceil_div(shape[1], kScanPart);
  const Tensor carries = parts > 1 ? plan_carries(scan, parts, kScanPart, plan) : Tensor();
  plan.launch([=](const Run& run) {
    Dispatch d(run, scan.lane);
    const shaders::Scan shader{.x = d.reads(scan.x),
                               .y = d.writes(scan.y),
                               .carries = d.reads(carries),
                               .outer = shape[0],
                               .length = shape[1],
                               .inner = shape[2],
                               .part_length = kScanPart,
                               .parts = parts};
    d.launch_threads(shape[0] * parts * shape[2], shader);
  });
  return true;
}

bool plan_argsort(const ops::Argsort& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  const Tensor x = ops::contiguous(plan, ops::sortable(plan, op.x.swap_axes(axis, -1)));
  const Tensor y = ops::output_as(plan, op.y.swap_axes(axis, -1), {x.elements()});
  const Tensor entries = plan.temporary({2, x.elements(), 2}, DType::u64);
  plan.launch([=, order = kernels::Order<uint64_t>(x.dtype(), op.descending)](const Run& run) {
    const int64_t length = x.size(-1);
    for (int64_t pass = 0, sorted = 1; pass == 0 || sorted < length; ++pass, sorted *= 2) {
      Dispatch d(run);
      const shaders::Sort shader{.from = d.reads(pass == 0 ? x : entries.select(0, 1 - pass % 2)),
                                 .to = d.writes(2 * sorted >= length ? y : entries.select(0, pass % 2)),
                                 .sign = order.sign,
                                 .infinity = order.infinity,
                                 .bias = order.bias,
                                 .reversal = order.reversal,
                                 .count = x.elements(),
                                 .length = length,
                                 .run = sorted};
      d.launch_threads(x.elements(), shader);
    }
  });
  return true;
}

const kernels::ReductionRegistration reductions(kernel_table(), plan_reduction);
const kernels::ChainFoldRegistration chain_folds(kernel_table(), plan_chain_fold);
const Kernel<ops::CumulativeSum> cumulative_sum(kElements, plan_scan);
const Kernel<ops::Argsort> argsort(kElements, plan_argsort);

}  // namespace
}  // namespace frit::vulkan
