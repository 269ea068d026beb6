#include "ops/layer/layer.hpp"

#include "args/ops/add.hpp"
#include "args/ops/clip.hpp"
#include "args/ops/gelu.hpp"
#include "args/ops/minimum.hpp"
#include "args/ops/multiply.hpp"
#include "args/ops/rms_norm.hpp"
#include "args/ops/silu_mul.hpp"
#include "core/integers.hpp"
#include "ops/attention/attention.hpp"
#include "ops/linear/linear.hpp"
#include "ops/norm/norm.hpp"
#include "ops/rope/rope.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

/// Plans an operator on f32 values, and rounds its result into `y`.
template <class Op>
void finish_with(PlanBuilder& plan, Op last, const Tensor& y) {
  if (y.dtype() == DType::f32) last.y = y;
  const Tensor result = plan(last);
  if (y.dtype() != DType::f32) copy_into(plan, result, y);
}

/// Rotates f32 `heads` into `y`, as a norm_qkv_rope or a latent_rope asks. It overwrites them.
void rotate_into(PlanBuilder& plan, const auto& op, const Tensor& heads, const Tensor& y) {
  const Tensor rotated = heads.slice(-1, 0, 2 * op.frequencies.size(0));
  if (op.magnitude != 1) plan(Multiply{rotated, Tensor::number(op.magnitude), rotated});
  finish_with(plan, Rope{.x = heads, .positions = op.positions, .frequencies = op.frequencies, .style = op.style}, y);
}

}  // namespace

Tensor normalised_input(PlanBuilder& plan, const Tensor& x, const Tensor& weight, double eps) {
  return plan(RmsNorm{.x = widened(plan, x), .weight = widened(plan, weight), .eps = eps});
}

void infer(NormQkvRope& op, const Check& check) {
  check.rank(op.x, 3, "[sequences, tokens, width]");
  check_norm(check, op.x, op.norm_weight, op.eps);
  check_paging(check, op.x, op.key_cache, op.page_table, op.positions);
  check.shape(op.value_cache, op.key_cache.shape(), "the shape of key_cache");
  const int64_t dim = op.key_cache.size(3);
  const Shape kv_shape{op.key_cache.size(1) * dim, op.x.size(2)};
  check.shape(op.k_weight, kv_shape, "[kv_heads * dim, width]");
  check.shape(op.v_weight, kv_shape, "[kv_heads * dim, width]");
  check_projection(check, op.x, op.k_weight, op.k_bias);
  check_projection(check, op.x, op.v_weight, op.v_bias);
  const int64_t q_rows = check_projection(check, op.x, op.q_weight, op.q_bias)[-1];
  require(q_rows % dim == 0, "q_weight has {} rows, expected a multiple of the head's {}", q_rows, dim);
  for (const Tensor* weight : {&op.q_norm_weight, &op.k_norm_weight, &op.v_norm_weight})
    check.shape(*weight, {dim}, "the dim of a head");
  check.rank(op.frequencies, 1, "[rotary width / 2]");
  check_rotary_width(2 * op.frequencies.size(0), dim);
  check.output(op.q, {op.x.size(0), op.x.size(1), q_rows / dim, dim});
}

Tensor query_buffer(PlanBuilder& plan, const NormQkvRope& op) {
  const Shape shape = op.x.shape().with(-1, op.q_weight.size(0));
  // A kernel would stage rows that are not aligned, and copy them back only after the rotation.
  const bool is_ready = op.q.dtype() == DType::f32 && op.q.is_contiguous() && address_bits(op.q) % 16 == 0;
  return is_ready ? op.q.try_reshape(shape) : plan.temporary(shape, DType::f32);
}

void rotate_and_store(PlanBuilder& plan, const NormQkvRope& op, const Tensor& q, const Tensor& k, const Tensor& v) {
  const Shape kv_shape = op.q.shape().with(2, op.key_cache.size(1));
  const auto normalised = [&](const Tensor& heads, const Tensor& norm_weight) {
    if (norm_weight) plan(RmsNorm{.x = heads, .weight = widened(plan, norm_weight), .eps = op.eps, .y = heads});
    return heads;
  };
  rotate_into(plan, op, normalised(q.try_reshape(op.q.shape()), op.q_norm_weight), op.q);
  const Tensor keys = normalised(k.try_reshape(kv_shape), op.k_norm_weight);
  rotate_into(plan, op, keys, keys);
  plan(WriteCache{keys, op.key_cache, op.page_table, op.positions});
  plan(WriteCache{normalised(v.try_reshape(kv_shape), op.v_norm_weight), op.value_cache, op.page_table, op.positions});
}

void decompose(const NormQkvRope& op, PlanBuilder& plan) {
  const Tensor h = normalised_input(plan, op.x, op.norm_weight, op.eps);
  const Tensor q = plan(Linear{.x = h,
                               .weight = op.q_weight,
                               .bias = widened(plan, op.q_bias),
                               .precision = op.precision,
                               .y = query_buffer(plan, op)});
  const Tensor k = plan(Linear{h, op.k_weight, widened(plan, op.k_bias), op.precision});
  const Tensor v = plan(Linear{h, op.v_weight, widened(plan, op.v_bias), op.precision});
  rotate_and_store(plan, op, q, k, v);
}

void infer(LatentRope& op, const Check& check) {
  check.rank(op.q, 4, "[sequences, tokens, heads, rotary]");
  check.rank(op.norm_weight, 1, "[latent]");
  check.rank(op.frequencies, 1, "[rotary width / 2]");
  check_rotary_width(2 * op.frequencies.size(0), op.q.size(3));
  require(op.eps >= 0, "eps is {}, expected 0 or more", op.eps);
  const int64_t width = op.norm_weight.size(0) + op.q.size(3);
  check.shape(op.kv, {op.q.size(0), op.q.size(1), width}, "[sequences, tokens, latent + rotary]");
  check_paging(check, op.q, op.cache, op.page_table, op.positions);
  check.shape(op.cache, {op.cache.size(0), 1, op.cache.size(2), width}, "[pages, 1, page_size, latent + rotary]");
  check.output(op.y, op.q.shape());
}

void decompose(const LatentRope& op, PlanBuilder& plan) {
  const auto own_copy = [&](const Tensor& x) {
    Tensor copy = plan.temporary(x.shape(), DType::f32);
    copy_into(plan, x, copy);
    return copy;
  };
  rotate_into(plan, op, own_copy(op.q), op.y);
  const Tensor head = own_copy(op.kv.expand_dims(2));
  const Tensor latent = head.slice(3, 0, op.norm_weight.size(0));
  const Tensor key = head.slice(3, latent.size(3), head.size(3));
  plan(RmsNorm{.x = latent, .weight = widened(plan, op.norm_weight), .eps = op.eps, .y = latent});
  rotate_into(plan, op, key, key);
  plan(WriteCache{head, op.cache, op.page_table, op.positions});
}

void infer(LinearAdd& op, const Check& check) {
  const Shape shape = check_projection(check, op.x, op.weight, op.bias);
  check.shape(op.residual, shape, "the shape of the product");
  check.output(op.y, shape);
}

void decompose(const LinearAdd& op, PlanBuilder& plan) {
  const Tensor product = plan(Linear{widened(plan, op.x), op.weight, widened(plan, op.bias), op.precision});
  finish_with(plan, Add{product, widened(plan, op.residual)}, op.y);
}

void infer(NormGateUp& op, const Check& check) {
  check_norm(check, op.x, op.norm_weight, op.eps);
  const Shape shape = check_projection(check, op.x, op.gate_weight, {});
  check.shape(op.up_weight, op.gate_weight.shape(), "the shape of gate_weight");
  require(op.limit > 0, "limit is {}, expected a positive number", op.limit);
  check.output(op.y, shape);
}

void gated_activation(PlanBuilder& plan, std::string_view activation, double limit, const Tensor& gate,
                      const Tensor& up, const Tensor& y) {
  if (activation == "silu") return finish_with(plan, SiluMul{gate, up}, y);
  if (activation != "clamped_swiglu") {
    return finish_with(plan, Multiply{plan(Gelu{gate, activation == "gelu" ? "none" : "tanh"}), up}, y);
  }
  const Term capped(plan, plan(Minimum{gate, Tensor::number(limit)}));
  const Term clipped(plan, plan(Clip{up, Tensor::number(-limit), Tensor::number(limit)}));
  (capped * sigmoid(capped * kSwigluSlope) * (clipped + 1.0)).into(y);
}

void decompose(const NormGateUp& op, PlanBuilder& plan) {
  const Tensor h = normalised_input(plan, op.x, op.norm_weight, op.eps);
  const Tensor gate = plan(Linear{h, op.gate_weight, {}, op.precision});
  gated_activation(plan, op.activation, op.limit, gate, plan(Linear{h, op.up_weight, {}, op.precision}), op.y);
}

void infer(NormLinear& op, const Check& check) {
  check_norm(check, op.x, op.norm_weight, op.eps);
  check.output(op.y, check_projection(check, op.x, op.weight, {}));
}

void decompose(const NormLinear& op, PlanBuilder& plan) {
  finish_with(plan, Linear{normalised_input(plan, op.x, op.norm_weight, op.eps), op.weight, {}, op.precision}, op.y);
}

void infer(NormLinears& op, const Check& check) {
  check_norm(check, op.x, op.norm_weight, op.eps);
  int64_t outputs = 0;
  for (const Tensor& weight : op.weights) {
    require(weight.rank() == 2 && weight.size(1) == op.x.size(-1),
            "weights has one of shape {}, expected [outputs, {}]", weight.shape(), op.x.size(-1));
    require(weight.size(0) <= kMaxSize - outputs, "the weights' rows add up to more than {}", kMaxSize);
    outputs += weight.size(0);
  }
  check.output(op.y, op.x.shape().with(-1, outputs));
}

std::vector<NormLinear> products_of(const NormLinears& op) {
  std::vector<NormLinear> products;
  int64_t first = 0;
  for (const Tensor& weight : op.weights) {
    products.push_back(
        {op.x, op.norm_weight, weight, op.eps, op.precision, op.y.slice(-1, first, first + weight.size(0))});
    first += weight.size(0);
  }
  return products;
}

void decompose(const NormLinears& op, PlanBuilder& plan) {
  for (const NormLinear& product : products_of(op)) plan(product);
}

}  // namespace frit::ops
