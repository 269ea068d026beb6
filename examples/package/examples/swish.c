/* Calls the package's operator. FRIT_OPS_PATH names the package. */
#include <acme/ops.h>
#include <stdio.h>

int main(void) {
  float values[3] = {-1, 0, 1};
  const int64_t count = 3;
  const frit_ints shape = {&count, 1};
  char workspace[4096];
  frit_tensor* x = NULL;
  frit_plan* plan = NULL;
  size_t bytes = 0;

  frit_status status = frit_tensor_borrow(values, shape, NULL, FRIT_F32, "cpu", &x);
  if (!status) status = acme_swish_plan(x, 2.0, x, &bytes, &plan);
  if (!status) status = frit_plan_run(plan, workspace, sizeof workspace, NULL);

  if (status) puts(frit_last_error());
  if (!status) printf("%.4f %.4f %.4f\n", values[0], values[1], values[2]);
  frit_plan_destroy(plan);
  frit_tensor_destroy(x);
  return status != FRIT_OK;
}
