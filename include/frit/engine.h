/* The engine, in C: any number of answers from one KV cache. Options follow the rules of model.h. */
#ifndef FRIT_ENGINE_H
#define FRIT_ENGINE_H

#include "frit/model.h"

FRIT_BEGIN_C

typedef struct frit_engine frit_engine;
typedef struct frit_request frit_request;

typedef struct frit_engine_options {
  size_t struct_size;
  /* The most tokens in a request. The default is the model's own, as far as memory allows. */
  int64_t context;
  /* By default the cache grows as it is needed. */
  int64_t cache_bytes;
  const char* cache_dtype;
  /* Drafts come from this smaller model or, with `lookup`, from the context. */
  const frit_model* draft_model;
  bool lookup;
  /* On a GPU and with AMX, gives a token the same logits whatever else the engine does. Other CPUs always do. */
  bool reproducible;
  /* The most tokens in a step. Half as many answers may be under way. */
  int64_t step_tokens;
} frit_engine_options;

typedef struct frit_tool_call {
  const char* id;
  const char* name;
  /* A JSON object. */
  const char* arguments;
} frit_tool_call;

typedef struct frit_logprob {
  frit_token token;
  double logprob;
  /* The likeliest tokens in its place, best first. They have none of their own. */
  const struct frit_logprob* alternatives;
  size_t alternative_count;
} frit_logprob;

/* An answer, or the part of it that is new. It lasts until the next call on its request. */
typedef struct frit_answer {
  /* A zero follows each text, which may have others in it. */
  const char* text;
  size_t text_bytes;
  const char* reasoning;
  size_t reasoning_bytes;
  const frit_tool_call* tool_calls;
  size_t tool_call_count;
  const frit_token* tokens;
  size_t token_count;
  const frit_logprob* logprobs;
  size_t logprob_count;
  const frit_logprob* prompt_logprobs;
  size_t prompt_logprob_count;
  /* One of FRIT_FINISH_..., or 0 if more is to come. */
  int32_t finish;
  int64_t prompt_tokens, cached_tokens, generated_tokens;
} frit_answer;

/* Threads may share an engine. Its requests keep it alive. */
FRIT_API frit_status frit_engine_create(const frit_model* model, const frit_engine_options* options,
                                        frit_engine** engine);
/* These return without waiting for the model. They continue a text, answer a JSON list of messages, or continue tokens.
 */
FRIT_API frit_status frit_engine_submit(frit_engine* engine, const char* prompt, const frit_generate_options* options,
                                        frit_request** request);
FRIT_API frit_status frit_engine_submit_chat_json(frit_engine* engine, const char* messages,
                                                  const frit_generate_options* options, frit_request** request);
FRIT_API frit_status frit_engine_submit_tokens(frit_engine* engine, const frit_token* ids, size_t count,
                                               const frit_generate_options* options, frit_request** request);
FRIT_API void frit_engine_destroy(frit_engine* engine);

/* Waits for more of the answer, and gives what is new. After the part that has a `finish`, it gives NULL. */
FRIT_API frit_status frit_request_next(frit_request* request, const frit_answer** part);
/* Waits for the end, and gives the whole answer. */
FRIT_API frit_status frit_request_result(frit_request* request, const frit_answer** answer);
/* A handle for one of the `n` answers. The request itself stands for the first. */
FRIT_API frit_status frit_request_choice(const frit_request* request, size_t number, frit_request** choice);
/* Ends all of its answers. Any thread may call this. */
FRIT_API frit_status frit_request_cancel(const frit_request* request);
/* Destroying its last handle cancels a request. */
FRIT_API void frit_request_destroy(frit_request* request);

FRIT_END_C

#endif
