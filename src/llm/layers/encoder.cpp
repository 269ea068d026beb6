#include "llm/layers/encoder.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

Tensor project(const Tensor& x, const Module& matrix) {
  return linear(x, matrix.weight(), matrix.bias(), {.precision = kLayerPrecision});
}

/// On a GPU, keys and values are narrowed for the tensor cores unless the weights are f32, as a decoder's cache is.
Tensor project_for_attention(const Tensor& x, const Module& matrix) {
  const DType dtype = matrix.weight().dtype();
  if (x.device().is_cpu() || dtype == DType::f32) return project(x, matrix);
  return project(x, matrix).astype(dtype == DType::bf16 ? DType::bf16 : DType::f16);
}

Tensor self_attention(const EncoderLayer& layer, int64_t heads, const Tensor& x, std::span<const TextGroup> groups) {
  const Tensor q = project(x, layer.q);
  const Tensor k = project_for_attention(x, layer.k);
  const Tensor v = project_for_attention(x, layer.v);
  Tensor y = Tensor::empty(q.shape(), q.dtype(), q.device());
  for (const TextGroup& group : groups) {
    const auto by_head = [&](const Tensor& rows) {
      return group.of(rows).reshape({group.texts, group.length, heads, -1}).swap_axes(1, 2);
    };
    attention(by_head(q), by_head(k), by_head(v), {}, {.out = by_head(y)});
  }
  return y;
}

}  // namespace

Tensor Encoder::run(const Tensor& embedded, std::span<const TextGroup> groups) const {
  Tensor x = embedding_norm(embedded);
  const auto add_and_normalize = [&](const Tensor& input, const Module& matrix, const Norm& norm) {
    x = norm(linear_add(input, matrix.weight(), x, matrix.bias(), {.out = x, .precision = kLayerPrecision}));
  };
  for (const EncoderLayer& layer : layers) {
    add_and_normalize(self_attention(layer, heads, x, groups), layer.output, layer.attention_norm);
    add_and_normalize(activation(project(x, layer.up)), layer.down, layer.feed_forward_norm);
  }
  return x;
}

}  // namespace frit::llm
