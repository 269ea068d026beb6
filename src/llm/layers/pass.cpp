#include "llm/layers/pass.hpp"

#include "frit/ops.hpp"

namespace frit::llm {

void Pass::move_to(Device device) {
  if (device == x.device()) return;
  for (Tensor* each : {&x, &layer_inputs, &places.positions, &places.chunk_starts, &places.pages.of_tokens,
                       &places.pages.of_chunks, &places.window_pages.of_tokens, &places.window_pages.of_chunks,
                       &places.runs.starts, &places.runs.from_slots, &places.runs.to_slots}) {
    if (*each) *each = each->to(device);
  }
  scratches.clear();
}

Tensor Pass::keep(const Tensor& rows, const Tensor& values) {
  if (!rows) return values;
  Tensor kept = take(values, rows, {.axis = 0});
  for (Tensor* each : {&x, &layer_inputs, &places.positions, &places.pages.of_tokens, &places.window_pages.of_tokens}) {
    if (*each) *each = take(*each, rows, {.axis = 0});
  }
  places.singles = rows.size(0);
  return kept;
}

Tensor Pass::scratch(std::string_view use, const Shape& row) const {
  std::vector<int64_t> extents{x.size(0), 1};
  extents.insert(extents.end(), row.begin(), row.end());
  const Shape shape(extents);
  for (const auto& [name, tensor] : scratches) {
    if (name == use && tensor.shape() == shape) return tensor;
  }
  return scratches.emplace_back(use, Tensor::empty(shape, DType::f32, x.device())).second;
}

Tensor Pass::project(const Tensor& input, const Module& matrix) const {
  return ranks.splits_tensors()
             ? matmul_all_reduce(input, matrix.weight(), {}, matrix.bias(), {.group = ranks.tensor_parallel})
             : linear(input, matrix.weight(), matrix.bias(), {.precision = kLayerPrecision});
}

void Pass::add_projection(const Tensor& input, const Module& matrix, const Norm& post_norm) const {
  if (post_norm.scale) {
    post_norm.add_to(x, project(input, matrix));
  } else {
    add_projection_into(x, input, matrix);
  }
}

void Pass::add_projection_into(const Tensor& out, const Tensor& input, const Module& matrix) const {
  if (ranks.splits_tensors()) {
    matmul_all_reduce(input, matrix.weight(), x, matrix.bias(), {.group = ranks.tensor_parallel, .out = out});
  } else {
    linear_add(input, matrix.weight(), x, matrix.bias(), {.out = out, .precision = kLayerPrecision});
  }
}

Tensor Pass::attend(const Tensor& q, const Tensor& keys, const Tensor& values, PagedAttentionOptions options) const {
  const PageTables& tables = pages(options.window.has_value());
  Tensor y = scratch("heads", {q.size(2), values.size(3)});
  const auto single = [&](const Tensor& all) { return all.slice(0, 0, places.singles); };
  const auto chunked = [&](const Tensor& all) { return all.slice(0, places.singles, all.size(0)).swap_axes(0, 1); };
  if (places.singles > 0) {
    options.out = single(y);
    paged_attention(single(q), keys, values, single(tables.of_tokens), single(places.positions), options);
  }
  if (places.singles < q.size(0)) {
    options.out = chunked(y);
    options.starts = places.chunk_starts;
    paged_attention(chunked(q), keys, values, tables.of_chunks, chunked(places.positions), options);
  }
  return y;
}

Tensor Norm::project(const Tensor& x, const Module& matrix, const char* precision) const {
  if (subtracts_mean) return linear((*this)(x), matrix.weight(), matrix.bias(), {.precision = precision});
  const Tensor y = norm_linear(x, scale.weight(), matrix.weight(), {.eps = eps, .precision = precision});
  return matrix.bias() ? add(y, matrix.bias(), {.out = y}) : y;
}

void Norm::project_into(const Tensor& x, std::span<const Module> matrices, std::span<Tensor> products,
                        const char* precision) const {
  std::vector<Tensor> weights;
  for (const Module& matrix : matrices) weights.push_back(matrix.weight());
  const Tensor joined = norm_linears(x, scale.weight(), weights, {.eps = eps, .precision = precision});
  int64_t first = 0;
  for (size_t i = 0; i < weights.size(); first += weights[i++].size(0))
    products[i] = joined.slice(-1, first, first + weights[i].size(0));
}

Tensor Norm::add_to(const Tensor& sum, const Tensor& x) const {
  return rms_norm_add(x, sum, scale.weight(), {.eps = eps, .out = sum});
}

Tensor Norm::operator()(const Tensor& x) const {
  return subtracts_mean ? layer_norm(x, scale.weight(), scale.bias(), {.eps = eps})
                        : rms_norm(x, scale.weight(), {.eps = eps});
}

Tensor Activation::operator()(const Tensor& x, const Tensor& up) const {
  if (name == "silu") return up ? silu_mul(x, up, {.out = x}) : silu(x, {.out = x});
  if (name == "clamped_swiglu") {
    constexpr double kSharpness = 1.702;
    minimum(x, limit, {.out = x});
    multiply(x, sigmoid(multiply(x, kSharpness)), {.out = x});
    return multiply(x, add(clip(up, -limit, limit), 1), {.out = x});
  }
  gelu(x, {.approximate = name == "gelu_tanh" ? "tanh" : "none", .out = x});
  return up ? multiply(x, up, {.out = x}) : x;
}

Tensor rows_of(const Module& table, const Tensor& ids) {
  return embedding(ids.to(table.weight().device()), table.weight(), {.dtype = DType::f32}).to(ids.device());
}

}  // namespace frit::llm
