/* Answers several prompts together: engine MODEL PROMPT... */
#include <frit/frit.h>
#include <stdio.h>
#include <stdlib.h>

static void check(frit_status status) {
  if (status == FRIT_OK) return;
  fprintf(stderr, "%s\n", frit_last_error());
  exit(1);
}

int main(int count, char** words) {
  enum { MOST_PROMPTS = 64 };
  if (count < 3 || count > MOST_PROMPTS + 2) {
    fprintf(stderr, "usage: %s MODEL PROMPT...\n", words[0]);
    return 2;
  }
  frit_model* model = NULL;
  frit_engine* engine = NULL;
  check(frit_model_load(words[1], NULL, &model));
  check(frit_engine_create(model, NULL, &engine));

  frit_request* requests[MOST_PROMPTS];
  const frit_generate_options options = {.struct_size = sizeof options, .max_tokens = 16, .logprobs = true};
  for (int i = 2; i < count; ++i) check(frit_engine_submit(engine, words[i], &options, &requests[i - 2]));

  /* While one is printed, the others go on. */
  for (int i = 0; i < count - 2; ++i) {
    const frit_answer* answer = NULL;
    while (check(frit_request_next(requests[i], &answer)), answer != NULL)
      fwrite(answer->text, 1, answer->text_bytes, stdout);
    check(frit_request_result(requests[i], &answer));
    double sum = 0;
    for (size_t k = 0; k < answer->logprob_count; ++k) sum += answer->logprobs[k].logprob;
    printf("\n(log-probability %.1f)\n", sum);
    frit_request_destroy(requests[i]);
  }
  frit_engine_destroy(engine);
  frit_model_destroy(model);
  return 0;
}
