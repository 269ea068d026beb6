// BERT, RoBERTa and XLM-RoBERTa: encoders with learned positions and token types, and a layer norm after each block.
// A reranker has a classifier on its first token.
#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void add_bert_classifier(Settings& settings, Architecture& model, bool is_roberta) {
  if (!settings.is_gguf()) {
    if (!contains(io::to_text(settings.find({"architectures"})), "ForSequenceClassification")) return;
    const Json names = settings.find({"id2label"});
    const int64_t labels = names.empty() ? settings.size({"num_labels", "", 2}) : std::ssize(names);
    require(labels == 1, "it is a classifier with {} labels, and only a reranker's one score is supported", labels);
  }
  settings.ignore({"classifier.output_labels"});
  // Only its tensors say whether a GGUF file has a classifier.
  const TensorOptions options{.role = Role::exact, .is_optional = settings.is_gguf(), .bias = true};
  const TensorName dense{is_roberta ? "classifier.dense" : "pooler.dense", "cls"};
  const TensorName output{is_roberta ? "classifier.out_proj" : "classifier", "cls.output"};
  model.score_head = {.dense = model.tensors.add({}, dense, {model.width, model.width}, options),
                      .output = model.tensors.add({}, output, {1, model.width}, options)};
}

void describe_bert(Settings& settings, Architecture& model) {
  const bool is_roberta = settings.model_type() != "bert";
  const int64_t layers = read_layer_count(settings, {"num_hidden_layers", "block_count", 12});
  const int64_t width = settings.size({"hidden_size", "embedding_length", 768});
  const int64_t heads = settings.size({"num_attention_heads", "attention.head_count", 12});
  const int64_t hidden = settings.size({"intermediate_size", "feed_forward_length", 3072});
  const int64_t types = settings.size({"type_vocab_size", "tokenizer.ggml.token_type_count", 2});
  const double eps = settings.positive({"layer_norm_eps", "attention.layer_norm_epsilon", 1e-12});
  require(width % heads == 0, "its width of {} does not divide into its {} heads", width, heads);
  settings.assume({"is_causal", "attention.causal", false}, {false});
  settings.assume({"is_decoder"}, {false});
  settings.assume({"add_cross_attention"}, {false});
  settings.assume({"position_embedding_type"}, {"absolute"});

  // RoBERTa counts positions from just after its padding token. GGUF leaves out the rows before that.
  const int64_t positions = settings.size({"max_position_embeddings", "context_length", 512});
  const int64_t padding = is_roberta ? settings.get<int64_t>({"pad_token_id", "", 1}) : -1;
  require(padding >= -1 && padding < positions - 1, "pad_token_id is {}, which leaves it no positions", padding);
  model.width = width;
  model.context = positions - padding - 1;
  settings.write("context_length", model.context);

  TensorTable& table = model.tensors;
  table.layer_prefix = "encoder.layer";
  table.optional_prefix = is_roberta ? "roberta." : "bert.";
  const auto norm = [&](TensorTable::LayerIndex layer, TensorName name) {
    return Norm{table.add(layer, std::move(name), {width}, {.bias = true}), eps, /*subtracts_mean=*/true};
  };
  model.embedding = table.add({}, {"embeddings.word_embeddings", "token_embd"}, {Axis::vocabulary(), width},
                              {.role = Role::embedding});
  model.positions = table.add({}, {"embeddings.position_embeddings", "position_embd"}, {model.context, width},
                              {.role = Role::exact, .skipped_rows = padding + 1});
  Encoder encoder{.token_types = table.add({}, {"embeddings.token_type_embeddings", "token_types"}, {types, width},
                                           {.role = Role::exact}),
                  .embedding_norm = norm({}, {"embeddings.LayerNorm", "token_embd_norm"}),
                  .heads = heads,
                  .activation = read_activation(settings, "hidden_act", "gelu")};
  for (int64_t i = 0; i < layers; ++i) {
    const auto matrix = [&](TensorName name, int64_t outputs, int64_t inputs, Role role = Role::ordinary) {
      return table.add(i, std::move(name), {outputs, inputs}, {.role = role, .bias = true, .meets_many_rows = true});
    };
    encoder.layers.push_back({.q = matrix({"attention.self.query", "attn_q"}, width, width),
                              .k = matrix({"attention.self.key", "attn_k"}, width, width),
                              .v = matrix({"attention.self.value", "attn_v"}, width, width, Role::sensitive),
                              .output = matrix({"attention.output.dense", "attn_output"}, width, width),
                              .attention_norm = norm(i, {"attention.output.LayerNorm", "attn_output_norm"}),
                              .up = matrix({"intermediate.dense", "ffn_up"}, hidden, width),
                              .down = matrix({"output.dense", "ffn_down"}, width, hidden, Role::sensitive),
                              .feed_forward_norm = norm(i, {"output.LayerNorm", "layer_output_norm"})});
  }
  model.encoder = std::move(encoder);
  add_bert_classifier(settings, model, is_roberta);
}

}  // namespace

Family bert() { return {{{"bert", "bert"}, {"roberta", "bert"}, {"xlm-roberta", "bert"}}, describe_bert}; }

}  // namespace frit::llm::families
