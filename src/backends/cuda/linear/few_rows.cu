// Up to 16 rows at a time by any weights but f32, on the tensor cores of Ampere and later, at the speed of memory.
//
// A first launch rounds the tokens. In the second, an item is two panels of eight weight rows by one tile of tokens,
// and a block owns a run of items. A warp takes a task at a time: a whole item or, if the block has few, one of an
// item's ways, whose sums then meet in shared memory. Block formats come through a ring that each warp has for itself.
#include "cuda/linear/activation.cuh"
#include "cuda/linear/few_rows.hpp"
#include "cuda/linear/few_rows_multipliers.cuh"

namespace frit::cuda {
namespace {

using namespace few_rows;

constexpr int kMaxWarps = 16;
constexpr int kMaxItems = 256;

/// What a lane needs to finish its results of an item, which are those of two rows and of two tokens in each octet.
template <int kOctets>
struct Ending {
  __device__ __forceinline__ Ending(const Work& work, const Task& task) {
    const Products& p = work.products;
    const WeightMatrix& matrix = p.matrices[task.matrix];
    const bool has_expert = task.tokens.expert >= 0;
    for_each_result(p, task, [&](int octet, int i, int token, int row) {
      addends[octet][i] = (matrix.bias && has_expert ? matrix.bias[task.tokens.expert * matrix.rows + row] : 0) +
                          (p.residual ? p.residual[token][row] : 0);
    });
    if (p.is_gated && p.matrices[1].bias && has_expert) {
      for_each_result(p, task, [&](int octet, int i, int /*token*/, int row) {
        addends[octet][2 + i % 2] = p.matrices[1].bias[task.tokens.expert * matrix.rows + row];
      });
    }
    const float* squares = work.squares + (int64_t{task.token_tile} * kOctets * kOctetTokens + lane()) * p.spans;
    const bool is_normed = p.norm_weight && lane() < task.tokens.rows && has_expert;
    scale = norm_scale(p, add_spans(is_normed ? p.spans : 0, [&](int span) { return float2{squares[span]}; }).x);
  }

  __device__ __forceinline__ void write(const Products& p, const Task& task, Sums<kOctets>& sums) const {
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i) {
      const float own_scale = __shfl_sync(kAllLanes, scale, i / 4 * kOctetTokens + lane() % 4 * 2 + i % 2);
      float& sum = sums[i / 4][i % 4];
      sum = fmaf(task.tokens.expert >= 0 ? sum : 0, own_scale, addends[i / 4][i % 4]);
    }
    if (p.is_gated) activate_all(p.activation, sums);
    for_each_result(p, task, [&](int octet, int i, int token, int row) {
      p.matrices[task.matrix].y[token].set(row, sums[octet][i]);
    });
  }

  __device__ __forceinline__ static void for_each_result(const Products& p, const Task& task, const auto& visit) {
    const int rows = p.matrices[task.matrix].rows;
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i) {
      const int token = i / 4 * kOctetTokens + lane() % 4 * 2 + i % 2;
      const int side = i / 2 % 2;
      const int row = task.first_output + side * kPanelRows + lane() / 4;
      if (token < task.tokens.rows && row < rows && !(p.is_gated && side == 1))
        visit(i / 4, i % 4, task.tokens.first + token, row);
    }
  }

  Sums<kOctets> addends = {};
  /// The norm's, for the token that has this lane's number.
  float scale;
};

/// An item whose ways are separate tasks.
template <int kOctets>
struct Partials {
  float4 sums[kWays][kOctets][kWarp];
  Ending<kOctets> endings[kWarp];
};

/// With one octet it leaves the registers for a block that rounds the next product's tokens.
template <class Multiplier, int kOctets>
__global__ __maxnreg__(kOctets == 1 ? 112 : 128) void multiply_few_rows(const __grid_constant__ Work work) {
  constexpr int kHeight = kOctets * kOctetTokens;
  const Products& p = work.products;
  Task* const tasks = block_tasks(work);
  auto* const partials = block_memory<Partials<kOctets>>(work.partials_at);
  trigger_next_launch();
  if (work.tasks_at > 0) stage_codebooks(block_codebooks());
  if (p.tiles != nullptr) grid_dependency_sync();
  const int64_t all_items = int64_t{p.token_tiles(kHeight)} * work.items_each;
  const int64_t first = quotient(all_items * blockIdx.x, gridDim.x);
  const int items = quotient(all_items * (blockIdx.x + 1), gridDim.x) - first;
  const int count = items * work.ways;
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    tasks[i] = find_task(work, first + i / work.ways, i % work.ways, kHeight);
  __syncthreads();
  for (int i = warp_number() + lane() * warp_count(); i + warp_count() < count; i += blockDim.x)
    tasks[i].following_octet = tasks[i + warp_count()].first_octet;
  __syncwarp();
  Multiplier multiplier(work, count);
  warm_up(work);
  grid_dependency_sync();

  if (work.copied_bytes > 0) {
    for (int at = 16 * threadIdx.x; at < work.copied_bytes; at += 16 * blockDim.x)
      copy_async(block_memory(work.partials_at + at), work.octets + at, true);
    await_copies();
    __syncthreads();
  }
  if (warp_number() < count) multiplier.begin(tasks[warp_number()]);
  for (int item = warp_number(); work.ways > 1 && item < items; item += warp_count())
    partials[item].endings[lane()] = Ending<kOctets>(work, tasks[item * work.ways]);
  for (int i = warp_number(); i < count; i += warp_count()) {
    Totals<kOctets> totals(p.spans);
    multiplier.multiply(tasks[i], totals);
    // Memory would be idle from here until the next product starts.
    if (i == 0) ask_for(work.upcoming);
    Sums<kOctets>& sums = totals.end_way();
    if (work.ways == 1) {
      Ending<kOctets>(work, tasks[i]).write(p, tasks[i], sums);
      continue;
    }
    for (int octet = 0; octet < kOctets; ++octet) {
      const auto& [a, b, c, d] = sums[octet];
      partials[i / work.ways].sums[i % work.ways][octet][lane()] = {a, b, c, d};
    }
  }
  if (work.ways == 1) return;
  __syncthreads();
  for (int item = warp_number(); item < items; item += warp_count()) {
    Sums<kOctets> sums = {};
#pragma unroll
    for (int i = 0; i < kWays * kOctets; ++i) {
      const float4 part = i / kOctets < work.ways ? partials[item].sums[i / kOctets][i % kOctets][lane()] : float4{};
      float(&own)[4] = sums[i % kOctets];
      own[0] += part.x, own[1] += part.y, own[2] += part.z, own[3] += part.w;
    }
    partials[item].endings[lane()].write(p, tasks[item * work.ways], sums);
  }
}

template <int kOctets>
void plan_products(const Projection& call, PlanBuilder& plan) {
  constexpr int kHeight = kOctets * kOctetTokens;
  const Gpu& gpu = Gpu::of(plan);
  const bool has_blocks = is_block(call.matrices[0].weight.dtype());
  const bool is_float8 = has_float8_weights(call);
  const RowTiles tiles = call.counts ? plan_row_tiles(plan, call.counts, call.tokens(), kHeight) : RowTiles{};
  const TokenOctets tokens = plan_token_octets(call, kHeight, tiles, plan);
  Work sizes{};
  sizes.tasks_at = has_codebooks(call) ? kCodebookBytes : 0;
  for (size_t i = 0; i < call.matrices.size(); ++i) {
    const auto& [weight, bias, y] = call.matrices[i];
    if (y) sizes.items_of[i] = ceil_div(y.size(1), call.epilogue == Epilogue::gate ? kPanelRows : kItemRows);
    sizes.items_each += sizes.items_of[i];
    if (has_blocks) sizes.slot_bytes = std::max(sizes.slot_bytes, kItemRows * span_row_bytes(weight.dtype()));
  }
  sizes.slot_bytes = round_up(sizes.slot_bytes, kLineBytes);
  const int64_t most_items = (call.counts ? tiles.tiles.size(0) : ceil_div(call.tokens(), kHeight)) * sizes.items_each;
  if (most_items == 0) return;
  const int64_t blocks = round_up(ceil_div(most_items, kMaxItems), gpu.multiprocessors());
  const int items = ceil_div(most_items, blocks);
  const int spans = ceil_div(call.x.size(1), kSpanValues);
  const int partial_bytes = items * sizeof(Partials<kOctets>);
  const bool is_split = items < kMaxWarps * 3 / 4 && partial_bytes <= gpu.shared_bytes() / 3;
  sizes.task_spans = is_split ? spans_of_way(spans) : spans;
  sizes.ways = ceil_div(spans, sizes.task_spans);
  sizes.partials_at = round_up(sizes.tasks_at + items * sizes.ways * sizeof(Task), kLineBytes);
  // Behind a stream of weights even the second-level cache is slow to answer.
  if (has_blocks && !is_split && !call.counts && int64_t(tokens.octets.bytes()) <= gpu.shared_bytes() * 2 / 5)
    sizes.copied_bytes = tokens.octets.bytes();
  sizes.rings_at = round_up(sizes.partials_at + (is_split ? partial_bytes : sizes.copied_bytes), kLineBytes);

  // As many warps as fit, but no more than keep all of them busy to the end.
  const int ring_room = gpu.shared_bytes() - sizes.rings_at;
  const int own_bytes = is_float8    ? Float8Multiplier<kOctets>::kOwnBytes
                        : has_blocks ? BlockMultiplier<kOctets>::kOwnBytes
                                     : 0;
  int warps = has_blocks ? std::min(kMaxWarps, ring_room / (2 * sizes.slot_bytes + own_bytes)) : kMaxWarps;
  if (!call.counts) warps = ceil_div(items * sizes.ways, ceil_div(items * sizes.ways, warps));
  sizes.slots = has_blocks ? std::min(PanelRing::kMaxSlots, (ring_room / warps - own_bytes) / sizes.slot_bytes) : 0;
  const Grid grid{blocks, warps * kWarp, sizes.rings_at + warps * (sizes.slots * sizes.slot_bytes + own_bytes)};
  const auto kernel = is_float8    ? multiply_few_rows<Float8Multiplier<kOctets>, kOctets>
                      : has_blocks ? multiply_few_rows<BlockMultiplier<kOctets>, kOctets>
                                   : multiply_few_rows<DenseMultiplier<kOctets>, kOctets>;
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), gpu.shared_bytes());
  const auto step = [=](const Run& run) {
    Work work = sizes;
    work.products = Products::bind(run, call, tiles);
    work.octets = run.data(tokens.octets);
    work.squares = run.data<float>(tokens.squares);
    work.upcoming = WeightPrefetch::after(run, WeightPrefetch::kBetweenProducts);
    launch(run, kernel, grid, work);
  };
  std::vector<Tensor> weights;
  for (const Projection::Matrix& each : call.matrices) weights.push_back(each.weight);
  plan.launch(has_blocks && !call.counts ? with_prefetch(step, weights, 0) : step);
}

}  // namespace

void plan_few_rows(const Projection& call, PlanBuilder& plan) {
  // An expert's rows vary, so its tile is well above their average.
  const int64_t tokens = call.counts ? call.tokens() * 7 / 4 / call.experts() : call.tokens();
  (tokens <= kOctetTokens ? plan_products<1> : plan_products<2>)(call, plan);
}

}  // namespace frit::cuda
