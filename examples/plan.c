/* Plans two operators once, then runs them on two sets of the program's own buffers. */
#include <frit/frit.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWidth = 4 };

static void check(frit_status status) {
  if (status == FRIT_OK) return;
  fprintf(stderr, "%s\n", frit_last_error());
  exit(1);
}

static frit_tensor* borrow(float* values) {
  const int64_t width = kWidth;
  frit_tensor* tensor;
  check(frit_tensor_borrow(values, (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &tensor));
  return tensor;
}

int main(void) {
  float inputs[2][kWidth] = {{1, 2, 3, 4}, {-40, 30, -20, 10}};
  float outputs[2][kWidth];
  frit_tensor* x[2] = {borrow(inputs[0]), borrow(inputs[1])};
  frit_tensor* y[2] = {borrow(outputs[0]), borrow(outputs[1])};

  /* y = silu(rms_norm(x)) * x */
  frit_plan *norm, *gate;
  size_t norm_bytes, gate_bytes;
  check(frit_rms_norm_plan(x[0], NULL, 1e-6, y[0], &norm_bytes, &norm));
  check(frit_silu_mul_plan(y[0], x[0], y[0], &gate_bytes, &gate));
  const size_t bytes = norm_bytes > gate_bytes ? norm_bytes : gate_bytes;
  void* workspace = malloc(bytes);

  for (int i = 0; i < 2; ++i) {
    check(frit_plan_rebind(norm, (const char*[]){"x", "y"}, (frit_tensor*[]){x[i], y[i]}, 2));
    check(frit_plan_rebind(gate, (const char*[]){"gate", "up", "y"}, (frit_tensor*[]){y[i], x[i], y[i]}, 3));
    check(frit_plan_run(norm, workspace, bytes, NULL));
    check(frit_plan_run(gate, workspace, bytes, NULL));
    printf("%.4f %.4f %.4f %.4f\n", outputs[i][0], outputs[i][1], outputs[i][2], outputs[i][3]);
    frit_tensor_destroy(x[i]);
    frit_tensor_destroy(y[i]);
  }
  free(workspace);
  frit_plan_destroy(norm);
  frit_plan_destroy(gate);
  return 0;
}
