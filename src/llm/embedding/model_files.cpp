#include "llm/embedding/model_files.hpp"

#include "core/fail.hpp"
#include "frit/ops/quantized.hpp"
#include "llm/embedding/inputs.hpp"
#include "llm/embedding/sentence_transformers.hpp"

namespace frit::llm {
namespace {

/// GGUF has a key for the pooling alone, so the rest goes here.
constexpr const char* kSentenceTransformersKey = "frit.sentence_transformers";

/// GGUF's `pooling_type` counts these from 1. The next number marks a reranker.
constexpr std::array kGgufPoolings{Pooling::mean, Pooling::cls, Pooling::lasttoken};
constexpr int64_t kRankPooling = 4;

/// A decoder that reranks has a classifier in GGUF, which is the rows of these answers in its output matrix.
Json answer_labels() { return Json::array({"yes", "no"}); }

EmbeddingSettings describe_gguf_embedding(const Json& metadata, Settings& settings, Architecture& model) {
  const auto type = settings.get<int64_t>({.gguf = "pooling_type", .otherwise = 0});
  require(type <= kRankPooling, "pooling_type = {} is not supported", type);
  if (type == kRankPooling && !model.encoder) {
    settings.assume({.gguf = "classifier.output_labels"}, {answer_labels()});
    model.score_head = {.output = model.tensors.add({}, {"", "cls.output"}, {2, model.width}, {.role = Role::exact})};
  }
  if (metadata.contains(kSentenceTransformersKey)) {
    return with_subject(kSentenceTransformersKey, [&] {
      return read_sentence_transformers(io::parse_json(io::get<std::string>(metadata, kSentenceTransformersKey)));
    });
  }
  // These are llama.cpp's defaults.
  EmbeddingSettings embedding{.has_sigmoid = !model.encoder};
  if (type > 0 && type < kRankPooling) embedding.pooling = {kGgufPoolings[type - 1]};
  embedding.normalizes = !embedding.pooling.empty();
  return embedding;
}

EmbeddingSettings describe_folder_embedding(Source& source, Settings& settings, Architecture& model) {
  const Json files = gather_sentence_transformers(source, model.score_head.has_value());
  if (files.is_null()) return {};
  EmbeddingSettings embedding = read_sentence_transformers(files);
  if (!embedding.answers.empty()) {
    require(!model.encoder, "the LogitScore module is not supported on an encoder");
    settings.write("classifier.output_labels", answer_labels());
  } else if (!model.encoder) {
    // An embedding model is published without its output matrix.
    bool& is_optional = model.tensors.row_of(model.output).options.is_optional;
    model.needs_output = !std::exchange(is_optional, true);
  }
  if (model.score_head || !embedding.answers.empty()) settings.write("pooling_type", kRankPooling);
  for (size_t i = 0; i < kGgufPoolings.size(); ++i) {
    if (embedding.pooling == std::vector{kGgufPoolings[i]}) settings.write("pooling_type", i + 1);
  }
  return embedding;
}

/// Without a second answer, its row is zeros.
void write_answer_rows(Description& model, std::span<const StoredRow> tensors, io::GgufWriter& out) {
  const StoredRow& output =
      *std::ranges::find(tensors, Role::output, [](const auto& each) { return each.options.role; });
  const int64_t width = model.architecture.width;
  std::vector<float> rows;
  for (const Token id : model.embedding.answers) {
    require(id < output.shape()[0], "its LogitScore module names token {}, which it does not have", id);
    const Tensor stored = output.read(model.checkpoint, {id, id + 1});
    const auto row = (is_block(stored.dtype()) ? dequantize(stored) : stored).to_vector<float>();
    rows.insert(rows.end(), row.begin(), row.end());
  }
  rows.resize(2 * width);
  const Tensor matrix = Tensor::from_vector(rows, Device::cpu()).reshape({2, width});
  out.add_tensor("cls.output.weight", matrix, [kept = matrix] { return kept; });
}

}  // namespace

EmbeddingSettings describe_embedding(Source& source, Settings& settings, Architecture& model) {
  return settings.is_gguf() ? describe_gguf_embedding(source.gguf()->header().metadata, settings, model)
                            : describe_folder_embedding(source, settings, model);
}

void write_embedding(Description& model, std::span<const StoredRow> tensors, Vocabulary& vocabulary,
                     io::GgufWriter& out) {
  const EmbeddingSettings& embedding = model.embedding;
  if (embedding.files.empty()) return;
  out.set(kSentenceTransformersKey, embedding.files);
  // In GGUF only the end-of-text token can close a text.
  vocabulary.ends.insert(vocabulary.ends.begin(), vocabulary.closing.begin(), vocabulary.closing.end());
  if (!embedding.answers.empty()) write_answer_rows(model, tensors, out);
  if (!model.architecture.score_head && embedding.answers.empty()) return;
  if (embedding.template_args) {
    vocabulary.chat_templates[kRerankTemplate] = write_rerank_template(TokenizerState(vocabulary), embedding);
    return;
  }
  require(vocabulary.pair_format != PairFormat::other, "GGUF cannot express how this tokenizer joins a pair of texts");
  out.set("tokenizer.ggml.add_sep_token", vocabulary.pair_format == PairFormat::roberta);
  if (vocabulary.model != TokenizerModel::word_pieces)
    out.set("tokenizer.ggml.seperator_token_id", static_cast<uint32_t>(vocabulary.closing[0]));
}

}  // namespace frit::llm
