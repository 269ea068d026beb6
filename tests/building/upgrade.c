/* The RMS norm of two f64 values, through version 1 of the operator or, given GAIN, through version 2. It prints the
 * first result, and whether the plan needs workspace. */
#include <frit/frit.h>
#include <stdio.h>

int main(void) {
  static char workspace[1 << 16];
  double values[2] = {3, 3};
  const int64_t count = 2;
  frit_tensor* x = NULL;
  frit_plan* plan = NULL;
  size_t bytes = 0;
  if (frit_tensor_borrow(values, (frit_ints){&count, 1}, NULL, FRIT_F64, "cpu", &x) ||
#ifdef GAIN
      frit_rms_norm_plan_v2(x, NULL, 0, GAIN, x, &bytes, &plan) ||
#else
      frit_rms_norm_plan(x, NULL, 0, x, &bytes, &plan) ||
#endif
      frit_plan_run(plan, workspace, sizeof workspace, NULL)) {
    puts(frit_last_error());
    return 1;
  }
  printf("%g %s", values[0], bytes > 0 ? "decomposed" : "kernel");
  return 0;
}
