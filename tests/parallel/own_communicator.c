/* A program that starts MPI itself, and has frit sum over a communicator of its own: the even ranks, or the odd.
 * Plain MPI_Init allows no other thread to call MPI, so frit must refuse one. */
#include <frit/frit.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(frit_status status) {
  if (status == FRIT_OK) return;
  fprintf(stderr, "%s\n", frit_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static float sum_over(const frit_group* group, float value) {
  const int64_t one = 1;
  frit_tensor* x;
  frit_plan* plan;
  size_t bytes;
  check(frit_tensor_borrow(&value, (frit_ints){&one, 1}, NULL, FRIT_F32, "cpu", &x));
  check(frit_all_reduce_plan(x, "sum", group, x, &bytes, &plan));
  void* workspace = malloc(bytes + 1);
  check(frit_plan_run(plan, workspace, bytes, NULL));
  free(workspace);
  frit_plan_destroy(plan);
  frit_tensor_destroy(x);
  return value;
}

static int names_thread_level(frit_status status) {
  return status == FRIT_ERROR_RUNTIME && strstr(frit_last_error(), "MPI_THREAD_SERIALIZED") != NULL;
}

static void* adopt_from_another_thread(void* communicator) {
  frit_group* group = NULL;
  const frit_status status = frit_group_adopt("mpi", (uintptr_t)MPI_Comm_c2f(*(MPI_Comm*)communicator), &group);
  puts(names_thread_level(status) ? "adoption refused" : "adoption allowed");
  return NULL;
}

static void* split_from_another_thread(void* group) {
  frit_group* part = NULL;
  puts(names_thread_level(frit_group_split(group, 0, 0, &part)) ? "use refused" : "use allowed");
  return NULL;
}

static void in_another_thread(void* (*work)(void*), void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, work, argument) == 0) pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Comm half;
  frit_group* group;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  in_another_thread(adopt_from_another_thread, &half);
  check(frit_group_adopt("mpi", (uintptr_t)MPI_Comm_c2f(half), &group));
  float own = (float)rank + 1;
  float expected;
  MPI_Allreduce(&own, &expected, 1, MPI_FLOAT, MPI_SUM, half);
  puts(sum_over(group, own) == expected && frit_group_rank(group) == rank / 2 ? "ok" : "wrong");
  in_another_thread(split_from_another_thread, group);
  frit_group_destroy(group);
  MPI_Comm_free(&half);
  return MPI_Finalize();
}
