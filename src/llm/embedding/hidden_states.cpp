#include "llm/embedding/hidden_states.hpp"

#include "frit/ops.hpp"
#include "llm/engine/decoder.hpp"

namespace frit::llm {
namespace {

Tensor encoder_states(const ModelState& model, const Encoder& encoder, std::span<const TokenizedInput* const> inputs,
                      std::span<const TextGroup> groups) {
  const bool has_second_type = encoder.token_types.weight().size(0) > 1;
  std::vector<int32_t> ids;
  std::vector<int32_t> types;
  std::vector<int32_t> positions;
  for (const TokenizedInput* input : inputs) {
    ids.insert(ids.end(), input->ids.begin(), input->ids.end());
    for (int32_t i = 0; i < input->size(); ++i) {
      types.push_back(has_second_type && i >= input->size() - input->second_text ? 1 : 0);
      positions.push_back(i);
    }
  }
  const auto rows_at = [&](const Module& table, const std::vector<int32_t>& indices) {
    return rows_of(table, Tensor::from_vector(indices, model.device));
  };
  const Tensor x = rows_at(model.architecture.embedding, ids);
  add(x, rows_at(encoder.token_types, types), {.out = x});
  add(x, rows_at(model.architecture.positions, positions), {.out = x});
  return encoder.run(x, groups);
}

/// No text is continued, so a layer takes over the pages of the one before it.
KvCache cache_for_one_pass(const ModelState& model, int64_t pages, std::optional<DType> dtype) {
  KvCache cache(model, dtype, /*context=*/0);
  const bool borrows = std::ranges::any_of(cache.layers, [](const auto& layer) { return layer.borrowed.has_value(); });
  std::span<const Tensor> previous;
  for (auto& [kind, tensors, borrowed] : cache.layers) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Shape shape = tensors[i].shape().with(0, kind == PageKind::recurrent ? 1 : pages);
      const bool fits = !borrows && i < previous.size() && previous[i].shape() == shape &&
                        previous[i].device() == tensors[i].device();
      tensors[i] = fits ? previous[i] : Tensor::empty(shape, tensors[i].dtype(), tensors[i].device());
    }
    previous = tensors;
  }
  return cache;
}

Tensor decoder_states(const ModelState& model, std::span<const TokenizedInput* const> inputs,
                      std::optional<DType> cache_dtype) {
  std::vector<Sequence> sequences(inputs.size());
  std::vector<Chunk> chunks;
  Page pages = 0;
  int64_t tokens = 0;
  int64_t longest = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Sequence& sequence = sequences[i];
    sequence.tokens = inputs[i]->ids;
    while (std::ssize(sequence.pages) < pages_for(sequence.size())) sequence.pages.push_back(pages++);
    chunks.push_back({&sequence, sequence.size(), sequence.size()});
    tokens += sequence.size();
    longest = std::max(longest, sequence.size());
  }
  const KvCache cache = cache_for_one_pass(model, pages, cache_dtype);
  const StepInput step(cache, chunks, 0, tokens, tokens);
  const DecoderInput input = step.view(Tensor::from_vector(step.values, model.device));
  return model.architecture.final_norm(as_rows(run_layers(model, cache, longest, input, {})));
}

}  // namespace

Tensor hidden_states(const ModelState& model, std::span<const TokenizedInput* const> inputs,
                     std::span<const TextGroup> groups, std::optional<DType> cache_dtype) {
  const std::optional<Encoder>& encoder = model.architecture.encoder;
  return encoder ? encoder_states(model, *encoder, inputs, groups) : decoder_states(model, inputs, cache_dtype);
}

}  // namespace frit::llm
