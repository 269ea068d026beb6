/* Tokenizers, language models and sessions, in C.
 *
 * A struct of options may be NULL. Otherwise it starts as zeros, which are the defaults, with `struct_size` set:
 *     frit_generate_options options = {.struct_size = sizeof options, .max_tokens = 64};
 * `frit_free` frees the texts and the lists of tokens that these functions make. */
#ifndef FRIT_MODEL_H
#define FRIT_MODEL_H

#include "frit/group.h"
#include "frit/runtime.h"

FRIT_BEGIN_C

typedef int32_t frit_token;
typedef struct frit_tokenizer frit_tokenizer;
typedef struct frit_model frit_model;
typedef struct frit_session frit_session;

/* Hears how far a long task has come. Returning false cancels it, with FRIT_CANCELLED. */
typedef bool (*frit_on_progress)(void* state, const char* task, int64_t done, int64_t total);
/* Receives each piece of valid UTF-8, and an empty one now and then during a long prompt. Returning false stops. */
typedef bool (*frit_on_text)(void* state, const char* text, size_t bytes);

/* For tool calls, reasoning or parts, the functions that take JSON have all of OpenAI's form. */
typedef struct frit_message {
  const char* role; /* such as "system", "user" or "assistant" */
  const char* content;
} frit_message;

typedef struct frit_load_options {
  size_t struct_size;
  const char* device;
  /* Converts dense weights to "f32", "f16" or "bf16". */
  const char* dtype;
  frit_on_progress on_progress;
  void* state;
  /* Each rank of these loads only its share of a model: of its matrices, or of its experts. From then on they all make
   * the same calls. */
  const frit_group* tensor_parallel;
  const frit_group* expert_parallel;
  /* On the CPU, uses dense weights where their file is mapped. It must not be written to while the model lives. */
  bool shared;
  /* With `offload`, the GPU keeps room for a cache of this many tokens. 0 stands for 4,096. */
  int64_t context;
  /* What the GPU has no room for stays on the CPU. The device "auto" implies it. */
  bool offload;
} frit_load_options;

enum {
  /* Start with the beginning-of-text token, if the model wants one. */
  FRIT_ADD_SPECIAL = 1,
  /* The text of a control token, such as "<|im_end|>", stays text. */
  FRIT_PLAIN_TEXT = 2
};

/* `source` is a GGUF file, a tokenizer.json, a Hugging Face folder or a hub name. */
FRIT_API frit_status frit_tokenizer_load(const char* source, const frit_load_options* options,
                                         frit_tokenizer** tokenizer);
FRIT_API frit_status frit_tokenizer_encode(const frit_tokenizer* tokenizer, const char* text, size_t bytes,
                                           uint32_t flags, frit_token** ids, size_t* count);
/* A conversation, up to where the assistant's answer begins. A NULL `format` is the model's own template. */
FRIT_API frit_status frit_tokenizer_encode_chat(const frit_tokenizer* tokenizer, const frit_message* messages,
                                                size_t message_count, const char* format, frit_token** ids,
                                                size_t* count);
/* A zero follows the text, and it may have others in it. `bytes` may be NULL. */
FRIT_API frit_status frit_tokenizer_decode(const frit_tokenizer* tokenizer, const frit_token* ids, size_t count,
                                           char** text, size_t* bytes);
/* A token's bytes, which need not be whole characters, and the model's template, which is empty if it has none. Both
 * are valid as long as the tokenizer is. */
FRIT_API frit_status frit_tokenizer_token_bytes(const frit_tokenizer* tokenizer, frit_token id, const char** data,
                                                size_t* bytes);
FRIT_API frit_status frit_tokenizer_chat_template(const frit_tokenizer* tokenizer, const char** text);
/* Those that end a text or a turn. */
FRIT_API frit_status frit_tokenizer_end_tokens(const frit_tokenizer* tokenizer, frit_token** ids, size_t* count);
FRIT_API void frit_tokenizer_destroy(frit_tokenizer* tokenizer);

typedef struct frit_model_info {
  /* Both are valid as long as the model is. */
  const char* architecture;
  const char* device;
  int64_t layers, width, vocabulary, context, parameters, weight_bytes;
} frit_model_info;

/* `source` is a GGUF file, a Hugging Face folder or a hub name. Threads may share a model. */
FRIT_API frit_status frit_model_load(const char* source, const frit_load_options* options, frit_model** model);
FRIT_API frit_status frit_model_describe(const frit_model* model, frit_model_info* info);
/* What stayed on the CPU, in words, or an empty text. It is valid as long as the model is. */
FRIT_API frit_status frit_model_placement(const frit_model* model, const char** text);
FRIT_API frit_status frit_model_tokenizer(const frit_model* model, frit_tokenizer** tokenizer);
/* f32 [tokens, vocabulary], from an empty cache. */
FRIT_API frit_status frit_model_logits(const frit_model* model, const frit_token* ids, size_t count,
                                       frit_tensor** logits);
/* Scores the second half of each whole window of `window` tokens. */
FRIT_API frit_status frit_model_perplexity(const frit_model* model, const char* text, int64_t window, double* value);
/* The log-likelihood of each of `count` continuations after `context`, which is read once. */
FRIT_API frit_status frit_model_score(const frit_model* model, const char* context, const char* const* continuations,
                                      size_t count, double* scores);
FRIT_API void frit_model_destroy(frit_model* model);

typedef struct frit_convert_options {
  size_t struct_size;
  /* "f32", "f16" (the default), "bf16", "q8_0", "q4_0", "q4_k_m", "q5_k_m" or "q6_k". */
  const char* quant;
  bool overwrite;
  frit_on_progress on_progress;
  void* state;
} frit_convert_options;

/* Writes a Hugging Face folder, a hub model or a GGUF file as GGUF. If that fails or is cancelled, `output` is
 * untouched. */
FRIT_API frit_status frit_convert(const char* source, const char* output, const frit_convert_options* options);

typedef struct frit_session_options {
  size_t struct_size;
  /* In tokens. The default is the model's own, as far as memory allows. */
  int64_t context;
  const char* cache_dtype;
} frit_session_options;

typedef struct frit_logit_bias {
  frit_token token;
  /* Added to its logit. Minus infinity bans it. */
  double bias;
} frit_logit_bias;

/* Zeros pick the likeliest token, until the model ends its text or the context is full. */
typedef struct frit_generate_options {
  size_t struct_size;
  int64_t max_tokens;
  double temperature;
  int64_t top_k;
  double top_p;
  double min_p;
  double repetition_penalty;
  /* With 0, each answer is drawn afresh, unless `has_seed` is set. */
  int64_t seed;
  /* Generation ends before the first of these texts. */
  const char* const* stop;
  size_t stop_count;
  const char* chat_format;
  bool has_seed;
  /* A template in Jinja, in place of the model's. */
  const char* chat_template;
  /* In JSON: a list of the tools that the model may call, and an object of further variables for the template. */
  const char* tools;
  const char* template_args;
  /* With tools: "auto", "none", "required", or the name of the one to call. */
  const char* tool_choice;
  /* Taken off the logit of each token that the answer already has: once, and for each time that it has it. */
  double presence_penalty;
  double frequency_penalty;
  const frit_logit_bias* logit_bias;
  size_t logit_bias_count;
  /* The answer follows one of these. The grammar is in GBNF. */
  const char* json_schema;
  const char* regex;
  const char* grammar;
  /* The most tokens that the prompt and the answer may have together. */
  int64_t context;
  /* The next four are for an engine. How many answers to give: the i-th has `seed + i`. */
  int64_t n;
  /* How many of the likeliest tokens come with each log-probability. */
  int64_t alternatives;
  bool logprobs;
  bool prompt_logprobs;
  bool ignore_end_tokens;
  /* An engine reuses prefixes only between requests that have the same scope. */
  const char* cache_scope;
} frit_generate_options;

/* The prompt for `messages`, a JSON list in OpenAI's form, as text and as tokens. `bytes` may be NULL. */
FRIT_API frit_status frit_tokenizer_render_chat_json(const frit_tokenizer* tokenizer, const char* messages,
                                                     const frit_generate_options* options, char** text, size_t* bytes);
FRIT_API frit_status frit_tokenizer_encode_chat_json(const frit_tokenizer* tokenizer, const char* messages,
                                                     const frit_generate_options* options, frit_token** ids,
                                                     size_t* count);

enum {
  FRIT_FINISH_END_OF_TEXT = 1,
  FRIT_FINISH_MAX_TOKENS,
  FRIT_FINISH_STOP_STRING,
  FRIT_FINISH_CONTEXT_FULL,
  FRIT_FINISH_CANCELLED
};

typedef struct frit_generation_report {
  int32_t finish;
  int64_t prompt_tokens, generated_tokens;
  double prompt_seconds, decode_seconds;
} frit_generation_report;

/* A sequence of tokens, and the KV cache that the model keeps of it. */
FRIT_API frit_status frit_session_create(const frit_model* model, const frit_session_options* options,
                                         frit_session** session);
/* Runs the model on more tokens. If that fails, none of them is kept. */
FRIT_API frit_status frit_session_append(frit_session* session, const frit_token* ids, size_t count);
FRIT_API frit_status frit_session_rewind(frit_session* session, int64_t count);
FRIT_API frit_status frit_session_tokens(const frit_session* session, frit_token** ids, size_t* count);
/* f32 [vocabulary], for the token that comes next. */
FRIT_API frit_status frit_session_logits(frit_session* session, frit_tensor** logits);
/* Picks the next token. It is not appended. */
FRIT_API frit_status frit_session_sample(frit_session* session, const frit_generate_options* options,
                                         frit_token* token);
/* Adds `prompt` to the session's text and continues it. `report` may be NULL. */
FRIT_API frit_status frit_session_generate(frit_session* session, const char* prompt,
                                           const frit_generate_options* options, frit_on_text on_text, void* state,
                                           frit_generation_report* report);
/* Answers `messages`, which are the whole conversation. What the cache already holds of it is reused. */
FRIT_API frit_status frit_session_chat(frit_session* session, const frit_message* messages, size_t count,
                                       const frit_generate_options* options, frit_on_text on_text, void* state,
                                       frit_generation_report* report);
FRIT_API frit_status frit_session_chat_json(frit_session* session, const char* messages,
                                            const frit_generate_options* options, frit_on_text on_text, void* state,
                                            frit_generation_report* report);
FRIT_API void frit_session_destroy(frit_session* session);

FRIT_END_C

#endif
