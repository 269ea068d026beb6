#include "llm/engine/decoder.hpp"

#include "core/fail.hpp"
#include "frit/ops.hpp"

namespace frit::llm {
namespace {

Tensor embed(const ModelState& model, const Tensor& ids, const Tensor& positions) {
  const Architecture& parts = model.architecture;
  Tensor x = look_up(model, parts.embedding, ids);
  if (parts.embedding_scale != 1) multiply(x, parts.embedding_scale, {.out = x});
  if (parts.positions) add(x, rows_of(parts.positions, clip(positions, 0)), {.out = x});
  return x;
}

void compute_logits(const ModelState& model, const Tensor& x, const Tensor& logits, const char* precision) {
  const Architecture& parts = model.architecture;
  const Norm& norm = parts.final_norm;
  const Tensor& matrix = (parts.output ? parts.output : parts.embedding).weight();
  const Shape own = x.shape().with(2, matrix.size(0));
  const Tensor out = model.ranks.splits_tensors() ? Tensor::empty(own, DType::f32, x.device()) : logits.reshape(own);
  if (norm.subtracts_mean) {
    linear(norm(x), matrix, {}, {.out = out, .precision = precision});
  } else {
    norm_linear(x, norm.scale.weight(), matrix, {.eps = norm.eps, .out = out, .precision = precision});
  }
  if (model.ranks.splits_tensors()) {
    all_gather(as_rows(out), {.axis = 1, .group = model.ranks.tensor_parallel, .out = logits});
  }
  if (parts.logit_cap != 0) {
    tanh(multiply(logits, 1 / parts.logit_cap, {.out = logits}), {.out = logits});
    multiply(logits, parts.logit_cap, {.out = logits});
  }
}

}  // namespace

void require_known_tokens(const ModelState& model, std::span<const Token> ids) {
  for (const Token id : ids) {
    require(id >= 0 && id < model.info.vocabulary, "token {} is out of range for the model's vocabulary of {}", id,
            model.info.vocabulary);
  }
}

/// Of a split table, each rank gives the rows that it has, and zeros for the others.
Tensor look_up(const ModelState& model, const Module& matrix, const Tensor& ids) {
  const Tensor& table = matrix.weight();
  if (!model.ranks.splits_tensors()) return rows_of(matrix, ids);
  const Group& group = model.ranks.tensor_parallel;
  const Tensor offsets = subtract(ids, group.share(model.info.vocabulary).first);
  const Tensor nearest = clip(offsets, 0, table.size(0) - 1);
  const Tensor rows = embedding(nearest, table, {.dtype = DType::f32});
  return all_reduce(where(equal(offsets, nearest).expand_dims(2), rows, 0), {.group = group});
}

Tensor run_layers(const ModelState& model, const KvCache& cache, int64_t context, const DecoderInput& input,
                  const DecoderOptions& options) {
  Pass pass{model.ranks, embed(model, input.ids, input.places.positions), input.places, context};
  if (model.architecture.layer_inputs) pass.layer_inputs = model.architecture.layer_inputs(input.ids, pass.x);
  const std::vector<Layer>& layers = model.architecture.layers;
  size_t last_with_state = layers.size() - 1;
  while (cache.layers[last_with_state].borrowed) --last_with_state;
  for (size_t i = 0; i < layers.size(); ++i) {
    pass.move_to(layers[i].device());
    // Once every token's state is stored, only the tokens whose logits are wanted go on.
    const Tensor kept = i == last_with_state && input.wanted ? input.wanted.to(pass.x.device()) : Tensor();
    const std::vector<Tensor>& state = cache.layers[cache.layers[i].borrowed.value_or(i)].tensors;
    std::visit([&](const auto& mixer) { mixer.run(pass, state, kept); }, layers[i].mixer);
    std::visit([&](const auto& block) { block.run(pass); }, layers[i].feed_forward);
    if (options.after_layer) options.after_layer(static_cast<int64_t>(i));
  }
  return pass.x.to(model.device);
}

void run_decoder(const ModelState& model, const KvCache& cache, int64_t context, const DecoderInput& input,
                 const Tensor& logits, const DecoderOptions& options) {
  compute_logits(model, run_layers(model, cache, context, input, options), logits,
                 options.is_exact ? "high" : kLayerPrecision);
}

}  // namespace frit::llm
