// matmul, for every dtype and layout. A task owns a tile of one result, and sums it in its own scratch. For each slab
// of the inner axis it gathers b's part, which stays in the second-level cache while strips of a go over it.
#include "core/ranks/host_messages.hpp"
#include "cpu/array/transfer.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/dense.hpp"
#include "ops/linear/linear.hpp"

namespace frit::cpu {
namespace {

constexpr int64_t kDepth = 256;
constexpr int64_t kTileRows = 528;
constexpr int64_t kStripRows = 24;
/// b's part is held in this many panels, each with rows of `kPanelBytes`.
constexpr int64_t kPanels = 4;
constexpr int64_t kPanelBytes = 256;
/// Up to this many rows, b is read once where it lies.
constexpr int64_t kFewRows = 3;
/// It is then taken in pieces of this many rows, of at most this length.
constexpr int64_t kLongRows = 4;
constexpr int64_t kLongRow = 4096;

/// `y[rows, columns] = a[rows, depth] @ b[depth, columns]`
struct Block {
  Grid a;
  Grid b;
  Grid y;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

template <class T>
class Multiplier {
 public:
  static constexpr int64_t kPanel = kPanelBytes / sizeof(T);
  static constexpr DType kLane = dtype_of<T>();

  static int64_t scratch_values(int64_t rows, int64_t columns) {
    const int64_t room = rows > kFewRows ? (kPanels * kPanel + kStripRows) * kDepth
                                         : (kFewRows + kLongRows) * kLongRow + kFewRows * kDepth;
    return rows * round_up(columns, kPanel) + room;
  }

  static void multiply(const Block& block, T* scratch) {
    const Tile<T> sums{scratch, round_up(block.columns, 64 / sizeof(T))};
    std::fill_n(sums.data, block.rows * sums.stride, T{});
    if (block.rows > kFewRows) {
      by_panels(block, sums, sums[block.rows]);
    } else if (block.columns == 1 || std::abs(block.b.line_step) < std::abs(block.b.step)) {
      by_dot_products(block, sums, sums[block.rows]);
    } else {
      by_scaled_rows(block, sums, sums[block.rows]);
    }
    transfer(Grid::dense(sums.data, kLane, sums.stride), block.y, block.rows, block.columns);
  }

 private:
  /// Rows, where they lie or else in `room`.
  static Tile<const T> dense_rows(Grid a, int64_t rows, int64_t depth, T* room) {
    if (a.is_run(kLane, 1, depth)) return {reinterpret_cast<const T*>(a.data), a.line_step / int64_t{sizeof(T)}};
    transfer(a, Grid::dense(room, kLane, depth), rows, depth);
    return {room, depth};
  }

  static void by_panels(const Block& block, Tile<T> sums, T* scratch) {
    const Products<T>& kernels = products<T>();
    for (int64_t first = 0; first < block.depth; first += kDepth) {
      const int64_t depth = std::min(kDepth, block.depth - first);
      const auto for_each_panel = [&](const auto& visit) {
        for (int64_t column = 0; column < block.columns; column += kPanel) {
          visit(Tile<T>{scratch + column * depth, std::min(kPanel, sums.stride - column)}, column,
                std::min(kPanel, block.columns - column));
        }
      };
      for_each_panel([&](Tile<T> panel, int64_t column, int64_t columns) {
        if (columns < panel.stride) std::fill_n(panel.data, depth * panel.stride, T{});
        transfer(block.b.at(first, column), Grid::dense(panel.data, kLane, panel.stride), depth, columns);
      });
      for (int64_t row = 0; row < block.rows; row += kStripRows) {
        const int64_t rows = std::min(kStripRows, block.rows - row);
        const Tile<const T> strip =
            dense_rows(block.a.at(row, first), rows, depth, scratch + kPanels * kPanel * kDepth);
        for_each_panel([&](Tile<T> panel, int64_t column, int64_t columns) {
          // Each panel fetches its share of the next strip.
          const int64_t share = row + kStripRows + column / kPanel * kStripRows / kPanels;
          for (int64_t i = share; i < std::min(share + kStripRows / kPanels, block.rows); ++i) {
            for (int64_t k = 0; k < depth; k += 64 / sizeof(T)) __builtin_prefetch(block.a.at(i, first + k).data, 0, 2);
          }
          kernels.multiply_add(strip, panel, {sums[row] + column, sums.stride}, rows, columns, depth);
        });
      }
    }
  }

  static void by_dot_products(const Block& block, Tile<T> sums, T* scratch) {
    for (int64_t first = 0; first < block.depth; first += kLongRow) {
      const int64_t depth = std::min(kLongRow, block.depth - first);
      const Tile<const T> a = dense_rows(block.a.at(0, first), block.rows, depth, scratch);
      for (int64_t column = 0; column < block.columns; column += kLongRows) {
        const int64_t count = std::min(kLongRows, block.columns - column);
        const Tile<const T> b =
            dense_rows(block.b.at(first, column).transposed(), count, depth, scratch + kFewRows * kLongRow);
        for (int64_t row = 0; row < block.rows; ++row)
          products<T>().add_dots(a[row], b, count, depth, sums[row] + column);
      }
    }
  }

  static void by_scaled_rows(const Block& block, Tile<T> sums, T* scratch) {
    const Tile<T> slab{scratch + kFewRows * kDepth, sums.stride};
    for (int64_t first = 0; first < block.depth; first += kDepth) {
      const int64_t depth = std::min(kDepth, block.depth - first);
      const Tile<const T> a = dense_rows(block.a.at(0, first), block.rows, depth, scratch);
      // Each slab has sums of its own, so that the rounding error grows slowly with the depth.
      std::fill_n(slab.data, block.rows * slab.stride, T{});
      for (int64_t k = 0; k < depth; k += kLongRows) {
        const int64_t count = std::min(kLongRows, depth - k);
        const Tile<const T> b = dense_rows(block.b.at(first + k, 0), count, block.columns, slab[block.rows]);
        for (int64_t row = 0; row < block.rows; ++row)
          products<T>().add_scaled(a[row] + k, b, count, block.columns, slab[row]);
      }
      for (int64_t i = 0; i < block.rows * slab.stride; ++i) sums.data[i] += slab.data[i];
    }
  }
};

template <class T>
void plan_product(ops::BatchedProduct product, PlanBuilder& plan) {
  if (product.y.size(2) <= kFewRows && product.y.size(2) < product.y.size(1)) {
    product = {product.b.matrix_transpose(), product.a.matrix_transpose(), product.y.matrix_transpose()};
  }
  const int64_t rows = product.y.size(1);
  const int64_t columns = product.y.size(2);
  const int64_t depth = product.a.size(2);
  const int64_t width =
      std::min(columns, rows > kFewRows ? kPanels * Multiplier<T>::kPanel
                                        : std::min(kLongRow, round_up(ceil_div(columns, thread_count()), 64)));
  const int64_t across = ceil_div(columns, width);
  // Tiles are even, and shorter where there would be too few to go round.
  const int64_t bands = std::max(ceil_div(rows, kTileRows), ceil_div(thread_count(), across * product.y.size(0)));
  const int64_t height = std::min(rows, round_up(ceil_div(rows, bands), kStripRows));
  const int64_t down = ceil_div(rows, height);
  const int64_t tasks = product.y.size(0) * down * across;
  const Workers workers(plan, tasks, Multiplier<T>::scratch_values(height, width) * sizeof(T) / sizeof(float));
  plan.launch([=](const Run& run) {
    for_each_item(tasks, height * width * (depth / 8 + 1), workers.count(), [&](int64_t task, int worker) {
      if (worker == 0) progress_messages();
      const int64_t column = task % across * width;
      const int64_t row = task / across % down * height;
      const auto grid = [&](const Tensor& x) {
        const Shape& strides = x.byte_strides();
        return Grid{run.data(x) + task / across / down * strides[0], x.dtype(), strides[2], strides[1]};
      };
      Multiplier<T>::multiply(
          {grid(product.a).at(row, 0), grid(product.b).at(0, column), grid(product.y).at(row, column),
           std::min(height, rows - row), std::min(width, columns - column), depth},
          workers.scratch<T>(run, worker));
    });
  });
}

const Kernel<ops::Matmul> matmul(kElements, [](const ops::Matmul& op, PlanBuilder& plan) {
  const bool wide = info(op.y.dtype()).bytes == 8;
  const auto planner = is_float(op.y.dtype()) ? wide ? plan_product<double> : plan_product<float>
                       : wide ? plan_product<uint64_t>
                                              : plan_product<uint32_t>;
  for (const ops::BatchedProduct& product : ops::batched_products(plan, op.x1, op.x2, op.y)) {
    const PlanBuilder::Scope scope(plan);
    planner(product, plan);
  }
  return true;
});

}  // namespace
}  // namespace frit::cpu
