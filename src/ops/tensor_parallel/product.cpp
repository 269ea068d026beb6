#include "ops/tensor_parallel/product.hpp"

#include "args/ops/add.hpp"
#include "args/ops/linear.hpp"
#include "args/ops/multiply.hpp"
#include "args/ops/scaled_matmul.hpp"
#include "args/ops/subtract.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

constexpr int64_t kMaxChunks = 64;

/// Into `y`, which is f32 or has the dtype of float activations.
void multiply_in(PlanBuilder& plan, const Activations& x, const Weight& weight, const Tensor& y) {
  if (weight.scales) {
    plan(ScaledMatmul{x.values, weight.values.swap_axes(0, 1), x.scales.expand_dims(-1), weight.scales, DType::f32, y});
    if (weight.bias) plan(Add{y, widened(plan, weight.bias), y});
    return;
  }
  const Tensor values = as_dtype(plan, x.values, y.dtype());
  if (x.scales) plan(Multiply{values, widened(plan, x.scales).expand_dims(-1), values});
  const bool bias_fits = weight.bias && weight.bias.dtype() == y.dtype();
  plan(Linear{
      .x = values, .weight = weight.values, .bias = bias_fits ? weight.bias : widened(plan, weight.bias), .y = y});
}

}  // namespace

Activations Activations::flattened(PlanBuilder& plan) const {
  const Shape shape = row_shape(values);
  return {reshaped(plan, values, shape), reshaped(plan, scales, {shape[0]})};
}

Activations Activations::temporary(PlanBuilder& plan, int axis, int64_t count) const {
  const Shape shape = values.shape().with(axis, count);
  return {plan.temporary(shape, values.dtype()), scales ? plan.temporary(shape.without(-1), scales.dtype()) : scales};
}

Weight Weight::of_expert(int64_t expert, int64_t experts) const {
  const auto own = [expert](const Tensor& all) { return all ? all.select(0, expert) : all; };
  return {values.rank() == 3 ? own(values) : rows_of(values, share_of(values.size(0), experts, expert)), own(bias),
          own(scales), own(zero_points)};
}

Weight Weight::summed_over(const Group& group) const {
  return {values, group.rank() == 0 ? bias : Tensor(), scales, zero_points};
}

Weight Weight::ready_for(PlanBuilder& plan, const Activations& x) const {
  if (!scales || (x.scales && !zero_points && scales.rank() == 1)) return *this;
  const int64_t groups = scales.rank() == 1 ? 1 : scales.size(1);
  const auto each_group = [&](const Tensor& y) {
    return reshaped(plan, widened(plan, y), {values.size(0), groups, 1});
  };
  const Tensor real = widened(plan, values);
  const Tensor grouped = real.try_reshape({values.size(0), groups, values.size(1) / groups});
  if (zero_points) plan(Subtract{grouped, each_group(zero_points), grouped});
  plan(Multiply{grouped, each_group(scales), grouped});
  return {real, bias, {}, {}};
}

void multiply(PlanBuilder& plan, const Activations& x, const Weight& weight, const Tensor& y) {
  if (x.values.size(-1) == 0)
    return weight.bias ? copy_into(plan, weight.bias.broadcast_to(y.shape()), y) : fill_with_zeros(plan, y);
  const PlanBuilder::Scope scope(plan);
  if (y.dtype() == DType::f32 || y.dtype() == x.values.dtype()) return multiply_in(plan, x, weight, y);
  const Tensor wide = plan.temporary(y.shape(), DType::f32);
  multiply_in(plan, x, weight, wide);
  copy_into(plan, wide, y);
}

std::string chunk_terms(std::optional<int64_t> chunks) {
  if (!chunks) return "the usual chunks";
  require(*chunks >= 1 && *chunks <= kMaxChunks, "chunks is {}, expected 1 to {}", *chunks, kMaxChunks);
  return fmt::format("{} chunks", *chunks);
}

int64_t chunks_for(std::optional<int64_t> asked, const PlanBuilder& plan, int64_t ranks, int64_t rows) {
  constexpr int64_t kUsualChunks = 4;
  const int64_t least_rows = plan.device().is_cpu() ? 512 : 1024;
  return asked.value_or(ranks == 1 ? 1 : std::clamp<int64_t>(rows / least_rows, 1, kUsualChunks));
}

}  // namespace frit::ops
