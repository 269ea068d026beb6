#include "kernels/array/chain.hpp"

#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

struct ChainPlanners {
  ChainPlanner map = nullptr;
  ChainFoldPlanner fold = nullptr;
};

std::map<const KernelTable*, ChainPlanners>& chain_planners() {
  static auto* const planners = new std::map<const KernelTable*, ChainPlanners>;
  return *planners;
}

ChainPlanners planners_for(const PlanBuilder& plan) {
  const auto found = chain_planners().find(&plan.device().runtime().kernel_table());
  return found != chain_planners().end() ? found->second : ChainPlanners();
}

Operands operands_of(std::span<const Tensor> tensors) {
  Operands operands;
  for (const Tensor& tensor : tensors) operands.push_back(tensor);
  return operands;
}

/// The axes that are longer than 1, the last first.
std::vector<int> long_axes(const Shape& shape) {
  std::vector<int> axes;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

/// An axis joins the one inside it where it continues that in every operand, unless the line has its full length.
std::optional<ChainWalk> walk_axes(const Chain& chain, std::span<const int> axes, int64_t line_length) {
  if (chain.operands.size() > kChainOperands) return std::nullopt;
  ChainWalk walk;
  int last = -1;
  for (const int axis : axes) {
    bool continues = last > 0 || (last == 0 && walk.sizes[0] != line_length);
    for (size_t k = 0; continues && k < chain.operands.size(); ++k)
      continues = chain.operands[k].byte_strides()[axis] == walk.byte_strides[k][last] * walk.sizes[last];
    if (!continues) {
      if (++last == kChainRank) return std::nullopt;
      for (size_t k = 0; k < chain.operands.size(); ++k)
        walk.byte_strides[k][last] = chain.operands[k].byte_strides()[axis];
    }
    walk.sizes[last] *= chain.shape[axis];
  }
  walk.rank = std::max(last + 1, 1);
  return walk;
}

bool takes_dense_rows(const Reduction& reduction) {
  return !reduction.by_columns && reduction.x.is_contiguous() && reduction.x_dtype == reduction.x.dtype() &&
         reduction.along.rank == 1 && reduction.along.byte_strides[0][0] == info(reduction.x_dtype).bytes;
}

}  // namespace

std::optional<ChainWalk> ChainWalk::over(const Chain& chain) {
  std::vector<int> axes = long_axes(chain.shape);
  const Shape& strides = chain.links.back().tensors[0].byte_strides();
  std::ranges::sort(axes, {}, [&](int axis) { return std::abs(strides[axis]); });
  return walk_axes(chain, axes, 0);
}

std::optional<ChainWalk> ChainWalk::over(const Chain& chain, const Reduction& reduction) {
  return walk_axes(chain, long_axes(chain.shape), reduction.along.elements());
}

void ChainWalk::swap_axes(int first, int second) {
  std::swap(sizes[first], sizes[second]);
  for (auto& strides : byte_strides) std::swap(strides[first], strides[second]);
}

bool ChainWalk::cross_transposed() {
  for (const auto& strides : byte_strides) {
    const auto span = [](int64_t stride) { return stride == 0 ? INT64_MAX : std::abs(stride); };
    const int64_t* densest = std::ranges::min_element(strides, {}, span);
    if (strides[0] == 0 || densest == strides) continue;
    swap_axes(1, static_cast<int>(densest - strides));
    return true;
  }
  return false;
}

uintptr_t ChainWalk::line_bits(const Chain& chain, int k) const {
  return ops::address_bits(chain.operands[k]) | byte_strides[k][1] | byte_strides[k][2] | byte_strides[k][3];
}

MapForm form_of(const Chain::Link& link) { return {static_cast<Function>(link.function), operands_of(link.tensors)}; }

std::vector<Place> places_of(const Chain& chain) {
  std::vector<Place> places(chain.operands.size());
  std::ranges::transform(chain.operands, places.begin(), TensorAccess::place_of);
  return places;
}

ChainRegistration::ChainRegistration(KernelTable& table, ChainPlanner planner) {
  chain_planners()[&table].map = planner;
}

ChainFoldRegistration::ChainFoldRegistration(KernelTable& table, ChainFoldPlanner planner) {
  chain_planners()[&table].fold = planner;
}

void describe_map(Function function, Operands tensors, MapPlanner planner, PlanBuilder& plan) {
  const auto alone = [=](std::span<const Tensor> moved, PlanBuilder& later) {
    planner(Map(function, operands_of(moved)), later);
  };
  const auto joined = [](const Chain& chain, std::span<const Tensor> /*moved*/, PlanBuilder& later) {
    const ChainPlanner plan_chain = planners_for(later).map;
    return plan_chain != nullptr && plan_chain(chain, later);
  };
  ArrayStep step{static_cast<int>(function), {}, alone, joined};
  for (int k = 0; k < tensors.size(); ++k) step.tensors.push_back(tensors[k]);
  plan.launch(std::move(step));
}

void describe_reduction(const Reduction& reduction, ReductionPlanner planner, PlanBuilder& plan) {
  const auto on = [reduction](std::span<const Tensor> moved) {
    Reduction same = reduction;
    same.y = moved[0];
    same.x = moved[1];
    return same;
  };
  const auto alone = [=](std::span<const Tensor> moved, PlanBuilder& later) { planner(on(moved), later); };
  const auto joined = [=](const Chain& chain, std::span<const Tensor> moved, PlanBuilder& later) {
    const ChainFoldPlanner plan_fold = planners_for(later).fold;
    const Reduction same = on(moved);
    return plan_fold != nullptr && takes_dense_rows(same) && plan_fold(chain, same, later);
  };
  plan.launch(ArrayStep{Chain::kNone, {reduction.y, reduction.x}, alone, joined});
}

}  // namespace frit::kernels
