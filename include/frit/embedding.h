/* Embeddings and reranking, in C. The structs of options are used as in model.h. Threads may share a model. */
#ifndef FRIT_EMBEDDING_H
#define FRIT_EMBEDDING_H

#include "frit/model.h"

FRIT_BEGIN_C

/* What a model's files make it for. */
typedef struct frit_model_tasks {
  bool can_generate, can_embed, can_rerank;
  /* In a text to embed, or in a query and a document together. */
  int64_t max_input_tokens;
} frit_model_tasks;

FRIT_API frit_status frit_model_describe_tasks(const frit_model* model, frit_model_tasks* tasks);

/* For a choice that the model's files make unless the caller does. */
enum { FRIT_AS_MODEL = 0, FRIT_ON, FRIT_OFF };

typedef struct frit_embed_options {
  size_t struct_size;
  /* Goes before each text: one of the model's own prompts by name, such as "query", or else the prompt itself. */
  const char* prompt_name;
  const char* prompt;
  /* "mean", "cls", "max" or "lasttoken". With it, a model embeds even if its files say nothing of pooling. */
  const char* pooling;
  /* Keeps only this many of a vector's first values, before it is normalised. */
  int64_t dimensions;
  /* FRIT_ON scales each vector to length 1. */
  int32_t normalize;
  /* Cuts a text that is longer than the model's limit. Otherwise that is an error. */
  bool truncate;
  frit_on_progress on_progress;
  void* state;
} frit_embed_options;

/* f32 [count, width]. `tokens` receives how many the model read, and may be NULL. */
FRIT_API frit_status frit_model_embed(const frit_model* model, const char* const* texts, size_t count,
                                      const frit_embed_options* options, frit_tensor** vectors, int64_t* tokens);

typedef struct frit_rerank_options {
  size_t struct_size;
  /* Goes before the query, or is the instruction of a reranker that takes one. */
  const char* prompt_name;
  const char* prompt;
  /* FRIT_ON gives probabilities, and FRIT_OFF logits. */
  int32_t sigmoid;
  bool truncate;
  frit_on_progress on_progress;
  void* state;
} frit_rerank_options;

/* f32 [count]: how well each document answers `query`. Higher is better. `tokens` may be NULL. */
FRIT_API frit_status frit_model_rerank(const frit_model* model, const char* query, const char* const* documents,
                                       size_t count, const frit_rerank_options* options, frit_tensor** scores,
                                       int64_t* tokens);

FRIT_END_C

#endif
