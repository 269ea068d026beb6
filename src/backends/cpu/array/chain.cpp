#include "cpu/array/chain.hpp"

#include <numeric>

#include "cpu/runtime/kernel.hpp"

namespace frit::cpu {
namespace {

constexpr int kValueBuffers = 12;

/// Only where the elements are close enough to share cache lines. They may lie past the end.
void prefetch_run(const std::byte* line, int64_t step, int64_t first, int64_t count) {
  if (step <= 0 || step > kCacheLine / 8) return;
  for (int64_t byte = first * step; byte < (first + count) * step; byte += kCacheLine) __builtin_prefetch(line + byte);
}

bool plan_chain(const Chain& chain, PlanBuilder& plan) {
  std::optional<TiledChain> tiled = TiledChain::of(chain, kernels::ChainWalk::over(chain));
  if (tiled) plan.launch(std::move(*tiled));
  return tiled.has_value();
}

const kernels::ChainRegistration chain_kernel(kernel_table(), plan_chain);

}  // namespace

struct TiledChain::Scratch {
  TileBuffer of_stage[kMaxOperands];
  TileBuffer values[kValueBuffers];
};

std::optional<TiledChain> TiledChain::of(const Chain& chain, const std::optional<kernels::ChainWalk>& walk) {
  if (!walk) return std::nullopt;
  TiledChain tiled(chain, *walk);
  return tiled.assign_buffers() ? std::optional(std::move(tiled)) : std::nullopt;
}

TiledChain::TiledChain(const Chain& chain, const kernels::ChainWalk& walk)
    : walk_(walk),
      is_crossed_(chain.folded == Chain::kNone && walk_.cross_transposed()),
      folded_(chain.folded),
      places_(kernels::places_of(chain)) {
  for (const Chain::Link& link : chain.links) {
    const kernels::MapForm form = kernels::form_of(link);
    stages_.push_back({form, lane_of(form), link.operands, link.producers});
  }
}

bool TiledChain::assign_buffers() {
  const auto count = static_cast<int>(stages_.size());
  std::array<int, kValueBuffers> free_from{};
  for (int i = 0; i < count; ++i) {
    if (stages_[i].operands[0] != Chain::kNone) continue;
    int last_use = i == folded_ ? count : i;
    for (int later = i + 1; later < count; ++later) {
      if (std::ranges::count(stages_[later].producers, i) > 0) last_use = std::max(last_use, later);
    }
    const auto free = std::ranges::find_if(free_from, [i](int from) { return from <= i; });
    if (free == free_from.end()) return false;
    *free = last_use + 1;
    stages_[i].buffer = static_cast<int>(free - free_from.begin());
  }
  return true;
}

void TiledChain::operator()(const Run& run) const {
  if (is_crossed_) return compute_squares(run);
  const int64_t elements = walk_.elements();
  for_each_range(ceil_div(elements, kTileElements), kTileElements, thread_count(),
                 [&](int64_t first, int64_t last, int) {
                   compute(run, first * kTileElements, std::min(elements, last * kTileElements), nullptr);
                 });
}

void TiledChain::compute(const Run& run, int64_t first, int64_t last, std::byte* folded) const {
  Scratch scratch;
  const int64_t width = walk_.sizes[0];
  while (first < last) {
    const int64_t line = kernels::quotient(first, width);
    const int64_t column = first - line * width;
    const int64_t columns = std::min({width - column, last - first, kTileElements});
    int64_t lines = 1;
    if (columns == width && width < kLongLine)
      lines = std::min(std::min(kTileElements, last - first) / width, walk_.sizes[1] - line % walk_.sizes[1]);
    const Grid values = compute_tile(run, line, column, lines, columns, scratch);
    if (folded != nullptr) {
      transfer(values, Grid::dense(folded, values.dtype, columns), lines, columns);
      folded += lines * columns * info(values.dtype).bytes;
    }
    first += lines * columns;
  }
}

void TiledChain::compute_squares(const Run& run) const {
  const int64_t* sizes = walk_.sizes;
  const int64_t width = std::min(sizes[0], kTileElements / std::min(kSquareSide, sizes[1]));
  const int64_t height = std::min(sizes[1], kTileElements / width);
  const int64_t across = ceil_div(sizes[0], width);
  const int64_t down = ceil_div(sizes[1], height);
  for_each_item(across * down * sizes[2] * sizes[3], width * height, thread_count(), [&](int64_t tile, int) {
    Scratch scratch;
    const int64_t column = tile % across * width;
    const int64_t row = tile / across % down * height;
    compute_tile(run, tile / across / down * sizes[1] + row, column, std::min(height, sizes[1] - row),
                 std::min(width, sizes[0] - column), scratch);
  });
}

Grid TiledChain::compute_tile(const Run& run, int64_t line, int64_t column, int64_t lines, int64_t columns,
                              Scratch& scratch) const {
  const int64_t plane = kernels::quotient(line, walk_.sizes[1]);
  const int64_t block = kernels::quotient(plane, walk_.sizes[2]);
  const int64_t index[] = {column, line - plane * walk_.sizes[1], plane - block * walk_.sizes[2], block};
  const auto operands = static_cast<int>(places_.size());
  std::byte* starts[kernels::kChainOperands];
  for (int k = 0; k < operands; ++k) {
    starts[k] = run.data(places_[k]) +
                std::inner_product(index, index + kernels::kChainRank, walk_.byte_strides[k], int64_t{0});
  }
  const auto in_memory = [&](int k, DType dtype) {
    return Grid{starts[k], dtype, walk_.byte_strides[k][0], walk_.byte_strides[k][1]};
  };
  const auto result_of = [&](const Stage& stage, DType dtype) {
    return stage.buffer != Chain::kNone ? Grid::dense(scratch.values[stage.buffer].bytes, dtype, columns)
                                        : in_memory(stage.operands[0], dtype);
  };
  // The first use of an operand would wait for memory, and the other stages leave that idle. So each stage asks for a
  // share of the next tile.
  const int64_t share = lines == 1 ? ceil_div(columns, std::ssize(stages_)) : 0;
  int64_t asked = columns;
  for (const Stage& stage : stages_) {
    for (int k = 0; k < operands; ++k) prefetch_run(starts[k], walk_.byte_strides[k][0], asked, share);
    asked += share;
    const kernels::MapForm& form = stage.form;
    Grid grids[kMaxOperands] = {result_of(stage, form.dtypes[0])};
    for (int k = 1; k < form.count(); ++k) {
      grids[k] = form.numbers[k]                      ? number_grid(form, k)
                 : stage.producers[k] != Chain::kNone ? result_of(stages_[stage.producers[k]], form.dtypes[k])
                                                      : in_memory(stage.operands[k], form.dtypes[k]);
    }
    fill_numbers(form, stage.lane, lines * columns, scratch.of_stage);
    map_tile(form, stage.lane, grids, lines, columns, scratch.of_stage);
  }
  return folded_ != Chain::kNone ? result_of(stages_[folded_], stages_[folded_].form.dtypes[0]) : Grid{};
}

}  // namespace frit::cpu
