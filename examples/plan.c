/* Plans one operator, then runs it. FRIT_DEVICE picks the device. */
#include <frit/frit.h>
#include <stdio.h>

int main(void) {
  float values[4] = {1, 2, 3, 4};
  const int64_t width = 4;
  frit_tensor* x = NULL;
  frit_tensor* workspace = NULL;
  frit_plan* plan = NULL;
  size_t bytes = 0;

  frit_status status = frit_tensor_create((frit_ints){&width, 1}, FRIT_F32, NULL, &x);
  if (!status) status = frit_tensor_write(x, values, sizeof values, NULL);
  if (!status) status = frit_rms_norm_plan(x, NULL, 1e-6, x, &bytes, &plan);
  const int64_t length = (int64_t)bytes;
  if (!status) status = frit_tensor_create((frit_ints){&length, 1}, FRIT_U8, NULL, &workspace);
  if (!status) status = frit_plan_run(plan, frit_tensor_data(workspace), bytes, NULL);
  if (!status) status = frit_tensor_read(x, values, sizeof values, NULL);

  if (status) puts(frit_last_error());
  if (!status) printf("%.4f %.4f %.4f %.4f\n", values[0], values[1], values[2], values[3]);
  frit_plan_destroy(plan);
  frit_tensor_destroy(workspace);
  frit_tensor_destroy(x);
  return status != FRIT_OK;
}
