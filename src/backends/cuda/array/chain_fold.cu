// A chain that ends in a sum or an extreme by rows. Threads own the elements that they own in the reduction engine, and
// so add them up in the same order, but compute them instead of loading them. One kernel has both folds, as most of
// its size is the interpreter's.
#include "cuda/array/chain.cuh"
#include "cuda/array/fold.cuh"

namespace frit::cuda {
namespace {

constexpr int kFoldBlocks = 2;

__global__ __launch_bounds__(kTileThreads, kFoldBlocks) void fold_chain(const __grid_constant__ ChainCall<float> chain,
                                                                        const __grid_constant__ FoldCall call) {
  constexpr int kGroup = kGroupOf<float>;
  const int member = threadIdx.x & ((1 << call.team) - 1);
  const int64_t unit = (int64_t{blockIdx.x} * kTileThreads + threadIdx.x) >> call.team;
  const int64_t part = kernels::quotient(unit, call.items);
  const int64_t result = unit - part * call.items;
  const int gap = kGroup << call.team;
  const int64_t first_step = part * call.steps_per_part;
  const bool sums = call.formula.fold == kernels::Fold::total;
  TilePosition position(chain.walk, result, first_step * kGroups * gap + member * kGroup);
  wait_for_previous_grid();

  Total<float> total;
  Largest<float> largest;
#pragma unroll 1
  for (int steps = min(call.steps_per_part, call.steps_per_line - first_step); steps > 0; --steps) {
    const auto present = Presence<float>::along(call.along.sizes[0] - position.first, gap);
    Interpreter<float> interpreter(chain, position, present);
    interpreter.run();
    to_terms(call.formula, interpreter.result);
    if (sums) {
      fold_along(total, call.formula, interpreter.result, present, position.first, gap);
    } else {
      fold_along(largest, call.formula, interpreter.result, present, position.first, gap);
    }
    position.first += kGroups * gap;
  }

  const auto conclude = [&](const auto& own) {
    const auto state = merge_team(own, 0, call.team);
    if (member == 0 && part < call.parts) hand_in(call, result, part, state);
  };
  if (sums) {
    conclude(total);
  } else {
    conclude(largest);
  }
}

template <class State>
bool plan_with(const Chain& chain, const kernels::Reduction& reduction, PlanBuilder& plan) {
  const std::optional<kernels::ChainWalk> walk = kernels::ChainWalk::over(chain, reduction);
  const std::optional<kernels::ChainProgram> program = chain_program(chain);
  if (!program || program->lane != DType::f32) return false;
  if (!walk || walk->sizes[0] != reduction.along.elements() || walk->lines() > TilePosition::kMostLines) return false;
  const FoldCall divided = divide_work<State>(reduction, Gpu::of(plan));
  const ChainCall<float> planned(chain, *walk, *program, kGroupOf<float> << divided.team);
  plan_passes<State>(divided, reduction.y, plan,
                     [planned, places = kernels::places_of(chain)](const Run& run, const FoldCall& call, Grid grid) {
                       ChainCall<float> bound = planned;
                       bound.bind(run, places);
                       launch(run, fold_chain, grid, bound, call);
                     });
  return true;
}

/// The other folds and squared terms have products beside sums, which the compiler might contract otherwise here than
/// in the reduction engine.
bool plan_chain_fold(const Chain& chain, const kernels::Reduction& reduction, PlanBuilder& plan) {
  const Formula& formula = reduction.formula;
  if (formula.lane != DType::f32 || formula.term == kernels::Term::square) return false;
  if (formula.fold == kernels::Fold::total) return plan_with<Total<float>>(chain, reduction, plan);
  return formula.fold == kernels::Fold::largest && plan_with<Largest<float>>(chain, reduction, plan);
}

const kernels::ChainFoldRegistration registration(kernel_table(), plan_chain_fold);

}  // namespace
}  // namespace frit::cuda
