// Planning reductions, running sums and sorts.
#include "kernels/array/reduction.hpp"

#include "args/sorting.hpp"
#include "kernels/array/order.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

constexpr int64_t kThreadsWanted = 1 << 18;
/// A thread takes this many steps. lavapipe ends a shader's loops, all together, after 65,535.
constexpr int64_t kLeastSteps = 16;
constexpr int64_t kMostSteps = 1024;
constexpr int64_t kScanPart = 64;

void plan_reduction(const shared::Reduction& r, PlanBuilder& plan) {
  const int64_t results = r.kept.elements();
  const int64_t length = r.along.elements();
  const bool fours = !r.by_columns && r.along.sizes[0] % 4 == 0 &&
                     fits_fours(r.x_dtype, r.along.byte_strides[0][0],
                                ops::address_bits(r.x) | stride_bits(r.kept, 0, 0) | stride_bits(r.along, 0, 1));
  const int64_t batch = fours ? 4 : 1;
  const uint32_t across = r.by_columns ? log_covering(results, 32) : 0;
  const uint32_t team =
      log_covering(std::min(ceil_div(length, batch * kLeastSteps), std::max<int64_t>(32, kThreadsWanted / results)),
                   kThreads >> across);
  const int64_t step = batch << team;
  const int64_t part_length =
      step * std::clamp(length / step * (results << team) / kThreadsWanted, kLeastSteps, kMostSteps);
  const int64_t parts = std::max<int64_t>(ceil_div(length, part_length), 1);
  const Tensor partials = parts > 1 ? plan.temporary({results, parts, shared::kStateBytes}, DType::u8) : Tensor();
  plan.launch([=](const Run& run) {
    const auto launch = [&](bool merges, uint32_t side_by_side, uint32_t members) {
      const shared::Formula& formula = r.formula;
      Dispatch(run, "fold", lane_of(formula.lane))
          .reads(r.x, r.x_dtype)
          .writes(r.y, r.y_dtype)
          .writes(partials)
          .add(r.kept, r.along, results, length, part_length, parts, formula.flip, side_by_side, members)
          .add(static_cast<uint32_t>(formula.term), static_cast<uint32_t>(formula.finish), formula.skips_nan,
               static_cast<float>(formula.correction))
          .options(formula.fold, fours && !merges, merges)
          .launch_threads(round_up(results, 1 << side_by_side) * (merges ? 1 : parts) << members);
    };
    launch(false, across, team);
    if (parts > 1) launch(true, 0, log_covering(ceil_div(parts, 4), kThreads));
  });
}

bool plan_scan(const ops::CumulativeSum& op, PlanBuilder& plan) {
  const shared::Scan scan = shared::prepare_scan(op, plan);
  const Shape& shape = scan.x.shape();
  const int64_t parts = ceil_div(shape[1], kScanPart);
  const Tensor carries = parts > 1 ? plan_carries(scan, parts, kScanPart, plan) : Tensor();
  plan.launch([=](const Run& run) {
    Dispatch(run, "scan", scan.lane)
        .reads(scan.x)
        .writes(scan.y)
        .reads(carries)
        .add(shape[0], shape[1], shape[2], kScanPart, parts)
        .launch_threads(shape[0] * parts * shape[2]);
  });
  return true;
}

bool plan_argsort(const ops::Argsort& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  const Tensor x = ops::contiguous(plan, op.x.swap_axes(axis, -1));
  const Tensor y = ops::output_as(plan, op.y.swap_axes(axis, -1), {x.elements()});
  const Tensor entries = plan.temporary({2, x.elements(), 2}, DType::u64);
  plan.launch([=, order = shared::Order<uint64_t>(x.dtype(), op.descending)](const Run& run) {
    const int64_t length = x.size(-1);
    for (int64_t pass = 0, sorted = 1; pass == 0 || sorted < length; ++pass, sorted *= 2) {
      Dispatch(run, "sort")
          .reads(pass == 0 ? x : entries.select(0, 1 - pass % 2))
          .writes(2 * sorted >= length ? y : entries.select(0, pass % 2))
          .add(order, x.elements(), length, sorted)
          .launch_threads(x.elements());
    }
  });
  return true;
}

const shared::ReductionRegistration reductions(kernels(), plan_reduction);
const Kernel<ops::CumulativeSum> cumulative_sum(shared::kElements, plan_scan);
const Kernel<ops::Argsort> argsort(shared::kElements, plan_argsort);

}  // namespace
}  // namespace frit::vulkan
