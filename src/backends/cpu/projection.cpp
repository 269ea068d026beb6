// Matrix products. A task owns a tile of tokens by a chunk of weight rows, sums it in f32 in its own scratch, and
// finishes it (bias, gate, residual, rounding) while it is still in cache. Consecutive tasks share their tokens, which
// so stay in the second-level cache while the weights stream past.
#include "cpu/projection.hpp"

#include "cpu/panel.hpp"
#include "cpu/vector/blocks.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

constexpr int64_t kChunkRows = 64;
/// Dense weights are transposed this many columns at a time, which a tall tile of tokens then pays for.
constexpr int64_t kDenseDepth = 256;
constexpr int64_t kDenseTokens = 264;
/// Up to this many tokens, dot products are quicker than transposing.
constexpr int64_t kFewTokens = 4;
constexpr int64_t kRoundedTileBytes = 256 << 10;

/// The tokens [token, token + tokens) by the weight rows [row, row + rows).
struct Task {
  int64_t token;
  int64_t tokens;
  int64_t row;
  int64_t rows;
};

class Projection {
 public:
  Projection(PlanBuilder& plan, const Tensor& x, std::vector<Product> products)
      : x_(ops::input_rows(plan, ops::as_dtype(plan, x, DType::f32))), products_(std::move(products)) {
    bool any_blocks = false;
    for (Product& product : products_) {
      for (Tensor* weight : {&product.weight, &product.up_weight}) {
        any_blocks = any_blocks || (*weight && is_block(weight->dtype()));
        if (*weight && !weight->is_packed() && !is_transposed(*weight)) *weight = ops::dense_rows(plan, *weight);
      }
      product.bias = ops::dense_rows(plan, ops::as_dtype(plan, product.bias, DType::f32));
      product.residual = ops::input_rows(plan, product.residual);
      product.y = ops::output_rows(plan, product.y);
      chunks_ += ceil_div(product.weight.size(0), kChunkRows);
    }
    if (!any_blocks) return;
    const int64_t token_bytes = groups() * static_cast<int64_t>(sizeof(RoundedGroup));
    tile_tokens_ = token_bytes * kMaxPanelTokens <= kRoundedTileBytes ? kMaxPanelTokens : kMaxPanelTokens / 2;
    rounded_ = plan.temporary({x_.size(0), token_bytes}, DType::u8);
  }

  int64_t tasks() const { return ceil_div(x_.size(0), tile_tokens_) * chunks_; }
  int64_t scratch_floats() const {
    // Eight rows of the widest format take less room than three of f32.
    return 2 * tile_floats() + std::max((kChunkRows + kPanelRows) * kDenseDepth, rounded_ ? 3 * x_.size(1) : 0);
  }

  void round_input(const Run& run, int workers) const {
    if (!rounded_) return;
    for_each_item(x_.size(0), x_.size(1), workers, [&](int64_t token, int) {
      const int64_t first = token - token % tile_tokens_;
      round_activations(input(run)[token], x_.size(1), rounded_tile(run, first) + (token - first), tokens_from(first));
    });
  }

  void run_task(const Run& run, int64_t number, float* scratch) const {
    const int64_t token = number / chunks_ * tile_tokens_;
    int64_t row = number % chunks_ * kChunkRows;
    const Product* product = products_.data();
    for (; row >= product->weight.size(0); ++product) row -= round_up(product->weight.size(0), kChunkRows);
    const Task task{token, tokens_from(token), row, std::min(kChunkRows, product->weight.size(0) - row)};
    const Tile<float> sums{scratch, kChunkRows};
    const Tile<float> up_sums{scratch + tile_floats(), kChunkRows};
    multiply(run, product->weight, task, sums, scratch + 2 * tile_floats());
    if (product->up_weight) multiply(run, product->up_weight, task, up_sums, scratch + 2 * tile_floats());
    for (int64_t i = 0; i < task.tokens; ++i) finish(run, *product, task, token + i, sums[i], up_sums[i]);
  }

 private:
  /// A dense weight whose columns are contiguous needs no transposing.
  static bool is_transposed(const Tensor& weight) {
    return !is_block(weight.dtype()) && weight.stride(0) == 1 && weight.stride(1) != 1;
  }
  int64_t groups() const { return x_.size(1) / kRoundedValues; }
  int64_t tokens_from(int64_t first) const { return std::min(tile_tokens_, x_.size(0) - first); }
  int64_t tile_floats() const { return tokens_from(0) * kChunkRows; }
  Tile<const float> input(const Run& run) const { return {run.data<float>(x_), x_.stride(0)}; }
  RoundedGroup* rounded_tile(const Run& run, int64_t first) const {
    return run.data<RoundedGroup>(rounded_) + first * groups();
  }

  void multiply(const Run& run, const Tensor& weight, const Task& task, Tile<float> sums, float* scratch) const {
    if (x_.size(1) > 0 && is_block(weight.dtype())) return multiply_blocks(run, weight, task, sums, scratch);
    if (x_.size(1) == 0 || task.tokens > kFewTokens || is_transposed(weight)) {
      return multiply_dense(run, weight, task, sums, scratch);
    }
    const Rows rows = shared::rows(run, weight);
    for (int64_t i = 0; i < task.tokens; ++i) {
      dot_rows({rows[task.row], rows.stride}, task.rows, input(run)[task.token + i], x_.size(1), sums[i]);
    }
  }

  void multiply_blocks(const Run& run, const Tensor& weight, const Task& task, Tile<float> sums, float* scratch) const {
    const int64_t stride = weight.byte_strides()[0];
    for (int64_t row = 0; row < task.rows; row += kPanelRows) {
      const std::byte* panel = run.data(weight) + (task.row + row) * stride;
      if (!weight.is_packed()) {
        auto* packed = reinterpret_cast<std::byte*>(scratch);
        pack_panel(weight.dtype(), panel, stride, std::min<int64_t>(kPanelRows, task.rows - row), x_.size(1), packed);
        panel = packed;
      }
      multiply_panel(weight.dtype(), panel, x_.size(1), rounded_tile(run, task.token), task.tokens,
                     {sums.data + row, sums.stride});
    }
  }

  void multiply_dense(const Run& run, const Tensor& weight, const Task& task, Tile<float> sums, float* scratch) const {
    const Tile<float> columns{scratch, kChunkRows};
    std::fill_n(sums.data, task.tokens * kChunkRows, 0.0F);
    if (task.rows < kChunkRows) std::fill_n(columns.data, kChunkRows * kDenseDepth, 0.0F);
    for (int64_t first = 0; first < x_.size(1); first += kDenseDepth) {
      const int64_t depth = std::min(kDenseDepth, x_.size(1) - first);
      const Floats corner = shared::floats(run, weight) + (task.row * weight.stride(0) + first * weight.stride(1));
      if (is_transposed(weight)) {
        for (int64_t k = 0; k < depth; ++k) widen(corner + k * weight.stride(1), task.rows, columns[k]);
      } else {
        transpose_rows({corner, weight.stride(0)}, task.rows, depth, columns, columns[kDenseDepth]);
      }
      products<float>().multiply_add({input(run)[task.token] + first, x_.stride(0)}, columns, sums, task.tokens,
                                     task.rows, depth);
    }
  }

  static void finish(const Run& run, const Product& product, const Task& task, int64_t token, float* sums, float* up) {
    const auto combine = [&](ops::Function function, const float* other) {
      const void* inputs[] = {sums, other};
      map_row(function, DType::f32, inputs, task.rows, sums);
    };
    if (product.bias) combine(ops::Function::add, run.data<float>(product.bias) + task.row);
    if (product.up_weight) combine(ops::Function::silu_mul, up);
    if (product.residual) {
      combine(ops::Function::add, widened(shared::rows(run, product.residual)[token] + task.row, task.rows, up));
    }
    narrow(sums, task.rows, shared::rows(run, product.y)[token] + task.row);
  }

  Tensor x_;
  std::vector<Product> products_;
  Tensor rounded_;
  int64_t tile_tokens_ = kDenseTokens;
  int64_t chunks_ = 0;
};

}  // namespace

void plan_projection(PlanBuilder& plan, const Tensor& x, std::vector<Product> products) {
  Projection projection(plan, x, std::move(products));
  const Workers workers(plan, projection.tasks(), projection.scratch_floats());
  plan.launch([projection = std::move(projection), workers](const Run& run) {
    projection.round_input(run, workers.count());
    parallel_for(projection.tasks(), workers.count(),
                 [&](int64_t task, int worker) { projection.run_task(run, task, workers.scratch(run, worker)); });
  });
}

}  // namespace frit::cpu
