// Planning tiled products, on the matrix units and without them.
#include "args/elementwise.hpp"
#include "kernels/formats/lookup.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

/// This many weights are converted at a time.
constexpr int64_t kHalvedValues = int64_t{1} << 26;
constexpr int64_t kTileSide = 128;
/// A longer sum takes several dispatches, so that none runs for long.
constexpr int64_t kMaxDepth = 16384;

/// How a tile's runs of four lie in `x` [batch, rows, depth], as matmul.comp numbers the ways.
uint32_t runs_of(const Tensor& x) {
  const Shape& strides = x.byte_strides();
  const int axis = std::abs(strides[1]) < std::abs(strides[2]) && x.size(1) > 1 ? 1 : 2;
  const bool whole =
      x.size(axis) % 4 == 0 &&
      fits_fours(x.dtype(), strides[axis], ops::address_bits(x) | (x.size(0) > 1 ? strides[0] : 0) | strides[3 - axis]);
  return (axis == 1 ? 1 : 0) + (whole ? 2 : 0);
}

/// How many tiles some rows make. If they are grouped, that is as many as any counts can make, and a table says which.
struct RowTiles {
  RowTiles(PlanBuilder& plan, int64_t rows, int64_t height, const Tensor& counts)
      : count(counts ? std::min(rows, rows / height + counts.size(0) + 1) : ceil_div(rows, height)) {
    if (!counts) return;
    table = plan.temporary({count, 4}, DType::i32);
    plan.launch([=, table = table](const Run& run) {
      Dispatch d(run);
      const shaders::CutTiles shader{.counts = d.reads(counts),
                                     .tiles = d.writes(table),
                                     .faults = d.faults(),
                                     .tile_count = table.size(0),
                                     .experts = counts.size(0),
                                     .rows = rows,
                                     .height = height};
      d.launch_threads(table.size(0), shader);
    });
  }

  int64_t count;
  Tensor table;
};

/// `y = a @ b.T + bias`, for [batch, m, k] and [batch, n, k]. With a layout of `blocks`, `b` is the bytes of a weight.
void plan_plain(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y, const Tensor& bias,
                uint32_t blocks = 0, const Tensor& counts = {}) {
  const int64_t m = y.size(1);
  const int64_t n = y.size(2);
  const RowTiles down(plan, m, kTileSide, counts);
  require(std::max(m, b.size(1)) <= INT32_MAX, "a product of shape {} has an extent above the limit of 2^31 - 1",
          y.shape());
  plan.launch([=, is_gpu = !adapter_of(plan.device()).is_software()](const Run& run) {
    Dispatch d(run, lane_of(y.dtype()));
    if (is_gpu) d.specialise();
    const shaders::Matmul shader{.a = d.reads(a),
                                 .b = d.reads(b),
                                 .y = d.writes(y),
                                 .bias = d.reads(bias),
                                 .row_tiles = d.reads(down.table),
                                 .codebooks = Dispatch::codebooks(),
                                 .down = down.count,
                                 .m = m,
                                 .n = n,
                                 .depth = a.size(2),
                                 .options = {.runs_of_a = runs_of(a),
                                             .runs_of_b = blocks != 0 ? 0 : runs_of(b),
                                             .blocks = blocks,
                                             .grouped = static_cast<bool>(counts)}};
    d.launch(y.size(0) * down.count * ceil_div(n, kTileSide), shader);
  });
}

/// f16 [batch, rows, depth] with aligned rows, and perhaps what each row is to be multiplied by.
struct Halves {
  Tensor values;
  Tensor scales{};
};

Halves halved(PlanBuilder& plan, const Tensor& x) {
  Halves y{plan.temporary(x.shape(), DType::f16).expand_dims(0), plan.temporary({x.size(0)}, DType::f32)};
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    const shaders::Halve shader{.x = d.reads(x),
                                .y = d.writes(y.values.select(0, 0)),
                                .scales = d.writes(y.scales),
                                .codebooks = Dispatch::codebooks(),
                                .columns = x.size(1),
                                .options = {.layout = layout_of(x)}};
    d.launch(x.size(0), shader);
  });
  return y;
}

void plan_cooperative(PlanBuilder& plan, const Halves& a, const Halves& b, const Tensor& y, const Tensor& bias = {},
                      const Tensor& residual = {}, const Tensor& counts = {}, uint32_t weight_layout = 0) {
  const RowTiles down(plan, y.size(1), counts ? kTileSide / 2 : kTileSide, counts);
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    const shaders::Cooperative shader{
        .a = d.reads(a.values),
        .b = d.reads(b.values),
        .y = d.writes(y),
        .row_scales = d.reads(a.scales),
        .column_scales = d.reads(b.scales),
        .bias = d.reads(bias),
        .residual = d.reads(residual),
        .row_tiles = d.reads(down.table),
        .codebooks = Dispatch::codebooks(),
        .down = down.count,
        .m = y.size(1),
        .n = y.size(2),
        .depth = a.values.size(2),
        .options = {.grouped = static_cast<bool>(counts), .weight = counts ? weight_layout : 0}};
    d.launch(y.size(0) * down.count * ceil_div(y.size(2), kTileSide), shader);
  });
}

bool fits_matrix_units(const PlanBuilder& plan, int64_t m, int64_t n, int64_t depth) {
  return adapter_of(plan.device()).uses_matrix_units && n % 8 == 0 && depth % 8 == 0 && depth > 0 &&
         std::max({m, n, depth}) <= INT32_MAX / 2;
}

/// Whether a weight and its input may both be rounded to f16. That holds every bf16 that matters in a row.
bool may_halve(const Projection& call, const Tensor& weight) {
  return is_block(weight.dtype()) || (call.precision == kernels::Precision::low && weight.dtype() != DType::f32 &&
                                      weight.size(1) % 16 == 0 && is_aligned(weight));
}

/// A weight as [1, rows, ...]: its bytes, if it is in a block format.
Tensor as_operand(const Tensor& weight) {
  if (!is_block(weight.dtype())) return weight.expand_dims(0);
  const Shape shape{1, weight.size(0), weight.size(1) / info(weight.dtype()).values * info(weight.dtype()).bytes};
  return TensorAccess::bytes_of(weight, shape, {0, weight.byte_strides()[0], 1});
}

/// A deep product of few tiles, such as a router's, would keep few workgroups busy. So they share its depth.
bool plan_in_slices(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  constexpr int64_t kSlices = 16, kLeastDepth = 1024, kFewTiles = 16;
  const int64_t depth = a.size(2);
  const int64_t tiles = ceil_div(y.size(1), kTileSide) * ceil_div(y.size(2), kTileSide);
  if (y.size(0) != 1 || tiles > kFewTiles || !is_float(y.dtype())) return false;
  if (depth < kLeastDepth || depth > kSlices * kMaxDepth || depth % (4 * kSlices) != 0) return false;
  const auto sliced = [&](const Tensor& x) {
    return x.try_reshape({x.size(1), kSlices, depth / kSlices}).swap_axes(0, 1);
  };
  const PlanBuilder::Scope scope(plan);
  const Tensor parts = plan.temporary(y.shape().with(0, kSlices), lane_of(y.dtype()));
  plan_plain(plan, sliced(a), sliced(b), parts, {});
  for (int64_t half = kSlices / 2; half > 0; half /= 2)
    plan(ops::Add{parts.slice(0, 0, half), parts.slice(0, half, 2 * half), parts.slice(0, 0, half)});
  ops::copy_into(plan, parts.slice(0, 0, 1), y);
  return true;
}

Tensor part_of(const Tensor& x, int64_t first, int64_t last) { return x ? x.slice(-1, first, last) : x; }

}  // namespace

bool plan_on_matrix_units(const Projection& call, PlanBuilder& plan) {
  const Shape shape = ops::row_shape(call.x);
  const auto fits = [&](const Projection::Matrix& matrix) {
    return may_halve(call, matrix.weight) && fits_matrix_units(plan, shape[0], matrix.weight.size(0), shape[1]);
  };
  if (!std::ranges::all_of(call.matrices, fits)) return false;
  if (call.epilogue == Epilogue::gate) {
    Projection products = call;
    products.epilogue = Epilogue::store;
    for (Projection::Matrix& each : products.matrices) each.y = plan.temporary(call.matrices[0].y.shape(), DType::f32);
    plan_on_matrix_units(products, plan);
    call.finish_gate(plan, products.matrices[0].y, products.matrices[1].y);
    return true;
  }
  const Halves x = halved(plan, ops::input_rows(plan, call.with_separate_norm(plan).x, 16));
  const Tensor residual = ops::input_rows(plan, call.residual, 16);
  std::vector<Projection::Matrix> staged;
  int64_t most_rows = 0;
  for (const auto& [weight, bias, y] : call.matrices) {
    staged.push_back({kernels::weight_rows(plan, weight), ops::dense_rows(plan, bias, 16),
                      ops::output_rows(plan, y, 16).expand_dims(0)});
    most_rows = std::max(most_rows, weight.size(0));
  }
  // All conversions come first, so that no barrier stands between the products.
  const int64_t tile = round_up(ceil_div(kHalvedValues, shape[1]), kTileSide);
  for (int64_t first = 0; first < most_rows; first += tile) {
    const PlanBuilder::Scope scope(plan);
    std::erase_if(staged, [&](const auto& matrix) { return matrix.weight.size(0) <= first; });
    std::vector<Halves> weights;
    weights.reserve(staged.size());
    for (const auto& [weight, bias, y] : staged)
      weights.push_back(halved(plan, weight.slice(0, first, std::min(weight.size(0), first + tile))));
    for (size_t i = 0; i < staged.size(); ++i) {
      const int64_t last = first + weights[i].values.size(1);
      plan_cooperative(plan, x, weights[i], part_of(staged[i].y, first, last), part_of(staged[i].bias, first, last),
                       part_of(residual, first, last));
    }
  }
  return true;
}

bool plan_tiles(const Projection& call, PlanBuilder& plan) {
  if (call.norm_weight || call.epilogue != Epilogue::store || call.x.size(-1) > 2 * kMaxDepth) return false;
  const auto& [weight, bias, output] = call.matrices[0];
  const Tensor x = ops::reshaped(plan, call.x, ops::row_shape(call.x)).expand_dims(0);
  const Tensor y = ops::output_rows(plan, output).expand_dims(0);
  if (is_block(weight.dtype()) || bias) {
    plan_plain(plan, x, as_operand(weight), y, bias, is_block(weight.dtype()) ? layout_of(weight) : 0);
  } else {
    plan_dense(plan, x, weight.expand_dims(0), y);
  }
  return true;
}

bool plan_grouped_tiles(const Projection& call, PlanBuilder& plan) {
  const auto& [weight, bias, output] = call.matrices[0];
  const int64_t depth = call.x.size(1);
  if (depth > 2 * kMaxDepth) return false;
  const Tensor counts = ops::contiguous(plan, call.counts);
  if (may_halve(call, weight) &&
      fits_matrix_units(plan, std::max(call.tokens(), weight.size(0)), output.size(1), depth)) {
    plan_cooperative(plan, halved(plan, ops::input_rows(plan, call.x, 16)), {as_operand(weight)},
                     ops::output_rows(plan, output, 16).expand_dims(0), ops::dense_rows(plan, bias, 16), {}, counts,
                     layout_of(weight));
  } else {
    plan_plain(plan, call.x.expand_dims(0), as_operand(weight), ops::output_rows(plan, output).expand_dims(0), bias,
               is_block(weight.dtype()) ? layout_of(weight) : 0, counts);
  }
  return true;
}

void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  const int64_t depth = a.size(2);
  const bool are_halves = a.dtype() == DType::f16 && b.dtype() == DType::f16 && lane_of(y.dtype()) == DType::f32;
  if (are_halves && is_aligned(y) && fits_matrix_units(plan, y.size(1), y.size(2), depth))
    return plan_cooperative(plan, {ops::dense_rows(plan, a, 16)}, {ops::dense_rows(plan, b, 16)}, y);
  if (plan_in_slices(plan, a, b, y)) return;
  if (depth <= kMaxDepth) return plan_plain(plan, a, b, y, {});
  const PlanBuilder::Scope scope(plan);
  const Tensor total = plan.temporary(y.shape(), lane_of(y.dtype()));
  const Tensor part = plan.temporary(y.shape(), total.dtype());
  for (int64_t first = 0; first < depth; first += kMaxDepth) {
    const int64_t last = std::min(depth, first + kMaxDepth);
    plan_plain(plan, a.slice(2, first, last), b.slice(2, first, last), first == 0 ? total : part, {});
    if (first > 0) plan(ops::Add{total, part, total});
  }
  ops::copy_into(plan, total, y);
}

}  // namespace frit::vulkan
