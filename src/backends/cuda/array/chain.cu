// Chains of elementwise functions. A thread owns a thread tile of one line, as in the elementwise engine.
#include "cuda/array/chain.cuh"

namespace frit::cuda {
namespace {

/// Small blocks finish at different times, so that some load while others compute.
constexpr int kChainThreads = 128;
constexpr int kChainBlocks = 4;
constexpr int64_t kShortLine = 8;
constexpr int kCrossedRows = kChainThreads / 4;

/// As in `MapCall`.
struct Patches {
  int spread;
  int rows;
  int64_t chunks;
  int64_t lines;
};

template <class T>
__global__ __launch_bounds__(kChainThreads, kChainBlocks) void map_chain(const __grid_constant__ ChainCall<T> call,
                                                                         Patches patches) {
  const int64_t tile = (int64_t{blockIdx.x} * kChainThreads + threadIdx.x) >> patches.spread >> patches.rows;
  const int64_t band = call.walk.rank == 1 ? 0 : kernels::quotient(tile, patches.chunks);
  const int64_t line = (band << patches.rows) + (threadIdx.x >> patches.spread & ((1 << patches.rows) - 1));
  const int64_t group =
      ((tile - band * patches.chunks) * kGroups << patches.spread) + threadIdx.x % (1U << patches.spread);
  const auto present = Presence<T>::along(call.walk.sizes[0] - group * kGroupOf<T>, kGroupOf<T> << patches.spread);
  const TilePosition position(call.walk, line, group * kGroupOf<T>);
  wait_for_previous_grid();
  if (line < patches.lines && present.bits != 0) Interpreter<T>(call, position, present).run();
}

template <class T>
bool plan_in(const Chain& chain, kernels::ChainWalk walk, const kernels::ChainProgram& program, PlanBuilder& plan) {
  const bool short_lines = walk.sizes[0] < kShortLine && walk.sizes[1] > walk.sizes[0];
  if (short_lines) walk.swap_axes(0, 1);
  const int rows = short_lines || walk.cross_transposed() ? log_covering(walk.sizes[1], kCrossedRows) : 0;
  if (walk.lines() > TilePosition::kMostLines) return false;
  const int spread = log_covering(ceil_div(walk.sizes[0], kThreadTileOf<T>), std::min(kWarp, kChainThreads >> rows));
  const Patches patches{spread, rows, ceil_div(walk.sizes[0], kThreadTileOf<T> << spread), walk.lines()};
  const int64_t threads = ceil_div(walk.lines(), 1 << rows) * patches.chunks << rows << spread;
  plan.launch([=, planned = ChainCall<T>(chain, walk, program, kGroupOf<T> << spread),
               places = kernels::places_of(chain)](const Run& run) {
    ChainCall<T> call = planned;
    call.bind(run, places);
    launch(run, map_chain<T>,
           {.blocks = ceil_div(threads, kChainThreads), .threads = kChainThreads, .may_be_padded = true}, call,
           patches);
  });
  return true;
}

bool plan_chain(const Chain& chain, PlanBuilder& plan) {
  const std::optional<kernels::ChainWalk> walk = kernels::ChainWalk::over(chain);
  const std::optional<kernels::ChainProgram> program = chain_program(chain);
  return walk && program &&
         (program->lane == DType::f32 ? plan_in<float> : plan_in<double>)(chain, *walk, *program, plan);
}

const kernels::ChainRegistration registration(kernel_table(), plan_chain);

}  // namespace
}  // namespace frit::cuda
