// Model::embed and Model::rerank. Inputs are sorted by length, so that those of one length attend and pool together.
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "frit/ops.hpp"
#include "io/file.hpp"
#include "llm/embedding/hidden_states.hpp"
#include "llm/engine/decoder.hpp"
#include "llm/finite.hpp"

namespace frit {
namespace llm {
namespace {

using InputBatch = std::span<const TokenizedInput* const>;

/// As many of the first inputs as one pass takes, and at least one.
InputBatch next_batch(InputBatch waiting, Device device) {
  // A CPU is quickest while the activations stay in its cache. Each text takes at least a page of a decoder's KV cache.
  const int64_t most_tokens = device.is_cpu() ? 2048 : 8192;
  const size_t most_texts = std::min<size_t>(waiting.size(), 512);
  size_t count = 1;
  for (int64_t tokens = waiting[0]->size(); count < most_texts; ++count) {
    tokens += waiting[count]->size();
    if (tokens > most_tokens) break;
  }
  return waiting.first(count);
}

std::vector<TextGroup> groups_in(InputBatch batch) {
  std::vector<TextGroup> groups;
  int64_t tokens = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (i == 0 || batch[i]->size() != batch[i - 1]->size() || batch[i]->unpooled != batch[i - 1]->unpooled)
      groups.push_back({tokens, 0, batch[i]->size()});
    ++groups.back().texts;
    tokens += batch[i]->size();
  }
  return groups;
}

/// `out` is [texts, poolings, width].
void pool_batch(const ModelState& model, InputBatch batch, std::span<const Pooling> poolings, const Tensor& out) {
  const std::vector<TextGroup> groups = groups_in(batch);
  // Keys or values may overflow a decoder's usual cache of f16.
  for (const std::optional<DType> cache_dtype : {std::optional<DType>(), std::optional(DType::bf16)}) {
    const Tensor states = hidden_states(model, batch, groups, cache_dtype);
    int64_t first = 0;
    for (const TextGroup& group : groups) {
      for (int64_t i = 0; i < std::ssize(poolings); ++i) {
        copy(pool(poolings[i], group.of(states), batch[first]->unpooled),
             {.out = out.slice(0, first, first + group.texts).select(1, i)});
      }
      first += group.texts;
    }
    if (is_finite(out)) return;
  }
  fail(ErrorKind::value, "the hidden states are not finite: the model's weights hold NaN, or its values overflow");
}

/// [inputs, poolings * width], in the inputs' order.
Tensor pooled_states(const ModelState& model, std::span<const TokenizedInput> inputs, std::span<const Pooling> poolings,
                     const Progress& progress, std::string_view task) {
  const int64_t count = std::ssize(inputs);
  std::vector<const TokenizedInput*> sorted;
  for (const TokenizedInput& input : inputs) sorted.push_back(&input);
  // With the longest first, memory runs out at once or not at all.
  std::ranges::stable_sort(sorted, std::greater(), &TokenizedInput::size);
  const Tensor pooled = Tensor::empty({count, std::ssize(poolings), model.info.width}, DType::f32, model.device);
  for (int64_t done = 0; done < count;) {
    io::report(progress, task, done, count);
    const InputBatch batch = next_batch(InputBatch(sorted).subspan(done), model.device);
    pool_batch(model, batch, poolings, pooled.slice(0, done, done + std::ssize(batch)));
    done += std::ssize(batch);
  }
  io::report(progress, task, count, count);
  std::vector<int64_t> places(count);
  for (int64_t i = 0; i < count; ++i) places[sorted[i] - inputs.data()] = i;
  return take(pooled, Tensor::from_vector(places, model.device), {.axis = 0})
      .reshape({count, std::ssize(poolings) * model.info.width});
}

int64_t count_tokens(std::span<const TokenizedInput> inputs) {
  return std::transform_reduce(inputs.begin(), inputs.end(), int64_t{0}, std::plus(),
                               std::mem_fn(&TokenizedInput::size));
}

/// A row that is shorter than 1e-12 stays short, as in PyTorch.
Tensor unit_rows(const Tensor& rows) {
  const auto width = static_cast<double>(rows.size(1));
  return multiply(rms_norm(rows, {}, {.eps = 1e-24 / width}), 1 / std::sqrt(width));
}

/// One for each pooled row: the classifier's only logit, or how far the answer "yes" is above "no".
Tensor relevance_logits(const ModelState& model, const Tensor& pooled) {
  const Architecture& parts = model.architecture;
  const auto project = [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return linear(x, weight, bias, {.precision = "high"});
  };
  Tensor logits;
  if (parts.score_head) {
    const auto& [dense, output] = *parts.score_head;
    logits =
        project(dense ? tanh(project(pooled, dense.weight(), dense.bias())) : pooled, output.weight(), output.bias());
  } else {
    const Tensor answers = Tensor::from_vector(model.embedding.answers, model.device).expand_dims(1);
    logits = project(pooled, as_rows(look_up(model, parts.output ? parts.output : parts.embedding, answers)), {});
  }
  return logits.size(1) == 1 ? logits.select(1, 0) : subtract(logits.select(1, 0), logits.select(1, 1));
}

}  // namespace
}  // namespace llm

Embeddings Model::embed(std::span<const EmbedInput> inputs, const EmbedOptions& options) const {
  const llm::EmbeddingSettings& settings = state_->embedding;
  const std::vector poolings = options.pooling ? std::vector{llm::pooling_called(*options.pooling)} : settings.pooling;
  require(!poolings.empty(), "{}: choose a pooling to embed with it, such as 'mean', 'cls' or 'lasttoken'",
          info().can_rerank ? "the model is a reranker" : "the model's files say nothing of pooling");
  const int64_t width = std::ssize(poolings) * info().width;
  const int64_t dimensions = options.dimensions.value_or(width);
  require(dimensions >= 1 && dimensions <= width, "dimensions is {}, expected 1 to the model's {}", dimensions, width);

  const auto tokenized = llm::tokenize_texts(*this, inputs, {options.prompt_name, options.prompt, options.truncate});
  const Tensor vectors =
      llm::pooled_states(*state_, tokenized, poolings, options.progress, "embedding").slice(1, 0, dimensions);
  return {options.normalize.value_or(settings.normalizes) ? llm::unit_rows(vectors) : vectors.contiguous(),
          llm::count_tokens(tokenized)};
}

Relevance Model::rerank(std::string_view query, std::span<const std::string> documents,
                        const RerankOptions& options) const {
  const llm::Architecture& parts = state_->architecture;
  require(info().can_rerank, "the model is not a reranker: it has neither a classifier nor a LogitScore module");
  require(!parts.encoder || (parts.score_head && parts.score_head->dense),
          "the file lacks BERT's pooler (cls.weight), which llama.cpp's converter drops, so its scores would be wrong: "
          "load the model's folder, or convert that with frit");
  llm::require_known_tokens(*state_, state_->embedding.answers);

  const auto tokenized =
      llm::tokenize_pairs(*this, query, documents, {options.prompt_name, options.prompt, options.truncate});
  const std::array pooling{parts.encoder ? llm::Pooling::cls : llm::Pooling::lasttoken};
  const Tensor logits =
      llm::relevance_logits(*state_, llm::pooled_states(*state_, tokenized, pooling, options.progress, "reranking"));
  require(llm::is_finite(logits), "the scores are not finite: the model's weights hold NaN");
  return {options.sigmoid.value_or(state_->embedding.has_sigmoid) ? sigmoid(logits) : logits,
          llm::count_tokens(tokenized)};
}

}  // namespace frit
