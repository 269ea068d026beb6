// The C functions of embedding.h.
#include "frit/embedding.h"

#include "llm/c_api/options.hpp"

using namespace frit;
using namespace frit::c;

namespace {

std::optional<std::string> optional_text(const char* text) {
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

std::optional<bool> choice_from_c(int32_t choice, const char* name) {
  require(choice >= FRIT_AS_MODEL && choice <= FRIT_OFF, "{} is {}, expected FRIT_AS_MODEL, FRIT_ON or FRIT_OFF", name,
          choice);
  return choice == FRIT_AS_MODEL ? std::nullopt : std::optional(choice == FRIT_ON);
}

}  // namespace

frit_status frit_model_describe_tasks(const frit_model* model, frit_model_tasks* tasks) {
  return guarded([&] {
    const ModelInfo& known = required(model, "model").model.info();
    required(tasks, "tasks") = {known.can_generate, known.can_embed, known.can_rerank, known.max_input_tokens};
  });
}

frit_status frit_model_embed(const frit_model* model, const char* const* texts, size_t count,
                             const frit_embed_options* options, frit_tensor** vectors, int64_t* tokens) {
  return made(vectors, "vectors", [&] {
    const frit_embed_options c = options_from_c(options);
    const Embeddings result = required(model, "model")
                                  .model.embed(texts_from_c<EmbedInput>(texts, count, "texts", "a text"),
                                               {.prompt_name = optional_text(c.prompt_name),
                                                .prompt = optional_text(c.prompt),
                                                .pooling = optional_text(c.pooling),
                                                .normalize = choice_from_c(c.normalize, "normalize"),
                                                .dimensions = unless_zero(c.dimensions),
                                                .truncate = c.truncate,
                                                .progress = progress_of(c)});
    if (tokens != nullptr) *tokens = result.tokens;
    return result.vectors;
  });
}

frit_status frit_model_rerank(const frit_model* model, const char* query, const char* const* documents, size_t count,
                              const frit_rerank_options* options, frit_tensor** scores, int64_t* tokens) {
  return made(scores, "scores", [&] {
    const frit_rerank_options c = options_from_c(options);
    const Relevance result = required(model, "model")
                                 .model.rerank(text_of(query, "query"),
                                               texts_from_c<std::string>(documents, count, "documents", "a document"),
                                               {.prompt_name = optional_text(c.prompt_name),
                                                .prompt = optional_text(c.prompt),
                                                .sigmoid = choice_from_c(c.sigmoid, "sigmoid"),
                                                .truncate = c.truncate,
                                                .progress = progress_of(c)});
    if (tokens != nullptr) *tokens = result.tokens;
    return result.scores;
  });
}
