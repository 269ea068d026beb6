// Reductions and running sums. A long reduction is cut into parts by its shape alone, so that its result does not
// depend on the number of threads.
#include "cpu/array/chain.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/folds.hpp"
#include "cpu/vector/maps.hpp"

namespace frit::cpu {
namespace {

constexpr int64_t kPartElements = 1 << 16;
/// A part has at least this many rows, which keeps its states small beside its elements.
constexpr int64_t kPartRows = 1024;

/// Computes a task's elements into `room`, and gives the address that the whole of x would then have.
std::byte* compute_elements(const Run& run, const TiledChain& chain, const FoldTask& task, std::byte* room) {
  const int64_t length = task.reduction.along.elements();
  const int64_t first = task.result * length + task.first;
  chain.compute(run, first, (task.result + task.results - 1) * length + task.last, room);
  return std::bit_cast<std::byte*>(reinterpret_cast<intptr_t>(room) - first * info(task.reduction.x_dtype).bytes);
}

/// With a chain, x is not in memory.
void plan_fold(const kernels::Reduction& reduction, const std::optional<TiledChain>& chain, PlanBuilder& plan) {
  const int64_t length = reduction.along.elements();
  const int64_t results = reduction.kept.elements();
  const int64_t line = reduction.by_columns ? reduction.kept.sizes[0] : results;
  const int64_t width = std::min(line, reduction.by_columns ? kFoldColumns : ceil_div(kTaskElements, length + 1));
  const int64_t part_length = reduction.by_columns ? std::max(kPartRows, kPartElements / width) : kPartElements;
  const int64_t parts = std::max<int64_t>(ceil_div(length, part_length), 1);
  const Tensor partials = parts > 1 ? plan.temporary({results, parts, kernels::kStateBytes}, DType::u8) : Tensor();
  const int64_t task_elements = width * std::min(length, part_length);
  std::optional<Workers> workers;
  if (chain) workers.emplace(plan, results * parts, ceil_div(task_elements * info(reduction.x_dtype).bytes, 4));
  plan.launch([=](const Run& run) {
    const auto task_for = [&](int64_t first, int64_t count) {
      return FoldTask{reduction, run.data(reduction.x), run.data(reduction.y), first, count, run.data(partials), parts};
    };
    const int64_t across = ceil_div(line, width);
    const int64_t groups = results / line * across;
    for_each_item(groups * parts, task_elements, workers ? workers->count() : thread_count(),
                  [&](int64_t item, int worker) {
                    const int64_t group = item / parts;
                    const int64_t column = group % across * width;
                    FoldTask task = task_for(group / across * line + column, std::min(width, line - column));
                    task.part = item % parts;
                    task.first = task.part * part_length;
                    task.last = std::min(length, task.first + part_length);
                    if (chain) task.x = compute_elements(run, *chain, task, workers->scratch<std::byte>(run, worker));
                    fold_part(task);
                  });
    if (parts == 1) return;
    for_each_range(results, 4 * parts, thread_count(),
                   [&](int64_t first, int64_t last, int) { merge_parts(task_for(first, last - first)); });
  });
}

void plan_reduction(const kernels::Reduction& reduction, PlanBuilder& plan) { plan_fold(reduction, {}, plan); }

bool plan_chain_fold(const Chain& chain, const kernels::Reduction& reduction, PlanBuilder& plan) {
  const std::optional<TiledChain> tiled = TiledChain::of(chain, kernels::ChainWalk::over(chain, reduction));
  if (tiled) plan_fold(reduction, tiled, plan);
  return tiled.has_value();
}

/// One sequence. Four values are summed among themselves first, so that each waits on no more than one addition.
template <class T>
void scan_row(Grid x, Grid y, int64_t length) {
  T carry = 0;
  for (int64_t first = 0; first < length; first += kTileElements) {
    const int64_t count = std::min(kTileElements, length - first);
    TileBuffer buffer;
    const T* values = read_line<T>(x.at(0, first), count, buffer);
    T sums[kTileElements];
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      const T two = values[i] + values[i + 1];
      const T three = two + values[i + 2];
      sums[i] = carry + values[i];
      sums[i + 1] = carry + two;
      sums[i + 2] = carry + three;
      sums[i + 3] = carry += three + values[i + 3];
    }
    for (; i < count; ++i) sums[i] = carry += values[i];
    transfer(Grid::dense(sums, dtype_of<T>()), y.at(0, first), 1, count);
  }
}

/// Neighbouring sequences, which run down the lines.
template <class T>
void scan_columns(Grid x, Grid y, int64_t length, int64_t columns) {
  T sums[kTileElements];
  std::fill_n(sums, columns, T{});
  for (int64_t line = 0; line < length; ++line) {
    TileBuffer buffer;
    const void* terms[] = {sums, read_line<T>(x.at(line, 0), columns, buffer)};
    map_row(ops::Function::add, dtype_of<T>(), terms, columns, sums);
    transfer(Grid::dense(sums, dtype_of<T>()), y.at(line, 0), 1, columns);
  }
}

template <class T>
void run_scan(const Run& run, const kernels::Scan& scan) {
  constexpr int64_t kFewColumns = 8;
  const int64_t length = scan.x.size(1);
  const int64_t inner = scan.x.size(2);
  const int64_t width = inner < kFewColumns ? 1 : std::min(inner, kTileElements);
  const int64_t across = ceil_div(inner, width);
  for_each_item(scan.x.size(0) * across, length * width, thread_count(), [&](int64_t item, int) {
    const int64_t column = item % across * width;
    const auto grid = [&](const Tensor& x) {
      const Shape& strides = x.byte_strides();
      return Grid{run.data(x) + item / across * strides[0], x.dtype(), strides[2], strides[1]}.at(0, column);
    };
    if (width == 1) return scan_row<T>(grid(scan.x).transposed(), grid(scan.y).transposed(), length);
    scan_columns<T>(grid(scan.x), grid(scan.y), length, std::min(width, inner - column));
  });
}

const kernels::ReductionRegistration reduction_kernels(kernel_table(), plan_reduction);
const kernels::ChainFoldRegistration chain_fold_kernel(kernel_table(), plan_chain_fold);

/// Reals are summed in f64: in one long chain, f32 would stop growing.
const Kernel<ops::CumulativeSum> cumulative_sum(kElements, [](const ops::CumulativeSum& op, PlanBuilder& plan) {
  plan.launch([scan = kernels::prepare_scan(op, plan)](const Run& run) {
    if (is_float(scan.lane)) {
      run_scan<double>(run, scan);
    } else {
      run_scan<uint64_t>(run, scan);
    }
  });
  return true;
});

}  // namespace
}  // namespace frit::cpu
