/* Times a ready plan on the CPU. Its tensors have one element, so the time is what running costs beyond a kernel's
 * loop, or a little more. */
#define _POSIX_C_SOURCE 199309L
#include <frit/frit.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kRounds = 21, kRuns = 200000 };

static void check(frit_status status) {
  if (status == FRIT_OK) return;
  fprintf(stderr, "%s\n", frit_last_error());
  exit(1);
}

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int by_value(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void report(const char* name, frit_plan* plan, size_t bytes) {
  void* workspace = malloc(bytes + 1);
  double times[kRounds];
  for (int round = 0; round < kRounds; ++round) {
    const double start = nanoseconds();
    for (int run = 0; run < kRuns; ++run) check(frit_plan_run(plan, workspace, bytes, NULL));
    times[round] = (nanoseconds() - start) / kRuns;
  }
  qsort(times, kRounds, sizeof *times, by_value);
  printf("%-9s %4.0f ns a run (%.0f to %.0f)\n", name, times[kRounds / 2], times[0], times[kRounds - 1]);
  free(workspace);
  frit_plan_destroy(plan);
}

int main(void) {
  float values[2] = {1, 0};
  const int64_t width = 1;
  frit_tensor *x, *y;
  frit_plan* plan;
  size_t bytes;
  check(frit_tensor_borrow(values, (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &x));
  check(frit_tensor_borrow(values + 1, (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &y));
  check(frit_rms_norm_plan(x, x, 1e-6, y, &bytes, &plan));
  report("rms_norm", plan, bytes);
  check(frit_silu_mul_plan(x, x, y, &bytes, &plan));
  report("silu_mul", plan, bytes);
  frit_tensor_destroy(x);
  frit_tensor_destroy(y);
  return 0;
}
