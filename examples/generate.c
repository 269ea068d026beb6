/* Usage: generate MODEL PROMPT. Prints the prompt's tokens, and then how the model continues it. */
#include <frit/frit.h>
#include <stdio.h>
#include <string.h>

static bool print_text(void* state, const char* text, size_t bytes) {
  return fwrite(text, 1, bytes, state) == bytes && fflush(state) == 0;
}

int main(int count, char** arguments) {
  if (count != 3) return fputs("Usage: generate MODEL PROMPT\n", stderr), 2;
  const char* prompt = arguments[2];
  const frit_generate_options options = {.struct_size = sizeof options, .max_tokens = 32};
  frit_model* model = NULL;
  frit_tokenizer* tokenizer = NULL;
  frit_session* session = NULL;
  frit_token* ids = NULL;
  size_t id_count = 0;

  frit_status status = frit_model_load(arguments[1], NULL, &model);
  if (!status) status = frit_model_tokenizer(model, &tokenizer);
  if (!status) status = frit_tokenizer_encode(tokenizer, prompt, strlen(prompt), 0, &ids, &id_count);
  for (size_t i = 0; i < id_count; ++i) printf("%d%c", ids[i], i + 1 < id_count ? ' ' : '\n');
  if (!status) status = frit_session_create(model, NULL, &session);
  if (!status) status = frit_session_generate(session, prompt, &options, print_text, stdout, NULL);

  if (status) fprintf(stderr, "%s\n", frit_last_error());
  frit_free(ids);
  frit_session_destroy(session);
  frit_tokenizer_destroy(tokenizer);
  frit_model_destroy(model);
  return status != FRIT_OK;
}
