/* The C interface to tensors, streams, plans and graphs. frit.h adds the operators. */
#ifndef FRIT_RUNTIME_H
#define FRIT_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "frit/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum frit_status {
  FRIT_OK,
  FRIT_ERROR_VALUE,
  FRIT_ERROR_TYPE,
  FRIT_ERROR_IO,
  FRIT_ERROR_MEMORY,
  FRIT_ERROR_RUNTIME,
  FRIT_CANCELLED
} frit_status;

/* One of the values below. It is an integer so that any value can be passed, and refused. */
typedef int32_t frit_dtype;
/* clang-format off */
enum {
  FRIT_DTYPE_DEFAULT = -1, /* where an operator's dtype is optional */
  FRIT_BOOL, FRIT_U8, FRIT_U16, FRIT_U32, FRIT_U64, FRIT_I8, FRIT_I16, FRIT_I32, FRIT_I64,
  FRIT_F16, FRIT_BF16, FRIT_F32, FRIT_F64,
  FRIT_Q4_0, FRIT_Q4_1, FRIT_Q5_0, FRIT_Q5_1, FRIT_Q8_0, FRIT_Q2_K, FRIT_Q3_K, FRIT_Q4_K, FRIT_Q5_K, FRIT_Q6_K
};
/* clang-format on */

/* Extents or axes. */
typedef struct frit_ints {
  const int64_t* values;
  size_t count;
} frit_ints;

/* `integer` if `is_integer`, else `real`. */
typedef struct frit_scalar {
  bool is_integer;
  int64_t integer;
  double real;
} frit_scalar;

typedef struct frit_tensor frit_tensor;
typedef struct frit_stream frit_stream;
typedef struct frit_plan frit_plan;
typedef struct frit_graph frit_graph;

typedef struct frit_tensors {
  const frit_tensor* const* values;
  size_t count;
} frit_tensors;

/* The message of this thread's latest failure. It is valid until the next one. */
FRIT_API const char* frit_last_error(void);

/* `device` is an id such as "cpu" or "cuda:0"; NULL is the default device. The tensor is uninitialised. */
FRIT_API frit_status frit_tensor_create(frit_ints shape, frit_dtype dtype, const char* device, frit_tensor** tensor);
/* A number, for an operand that takes one. It serves on any device, and adopts the dtype of the other operands. */
FRIT_API frit_status frit_tensor_number(frit_scalar value, frit_tensor** tensor);
/* Both copy the whole tensor in row-major order. Reading waits for `stream`; NULL is the current stream. */
FRIT_API frit_status frit_tensor_write(frit_tensor* tensor, const void* host, size_t bytes, frit_stream* stream);
FRIT_API frit_status frit_tensor_read(const frit_tensor* tensor, void* host, size_t bytes, frit_stream* stream);
/* The shape is valid as long as the tensor is. A NULL tensor has no extents, no dtype and no data. */
FRIT_API frit_ints frit_tensor_shape(const frit_tensor* tensor);
FRIT_API frit_dtype frit_tensor_dtype(const frit_tensor* tensor);
FRIT_API void* frit_tensor_data(const frit_tensor* tensor);
FRIT_API void frit_tensor_destroy(frit_tensor* tensor);

FRIT_API frit_status frit_stream_create(const char* device, frit_stream** stream);
FRIT_API frit_status frit_stream_synchronize(frit_stream* stream);
FRIT_API frit_status frit_stream_begin_capture(frit_stream* stream);
FRIT_API frit_status frit_stream_end_capture(frit_stream* stream, frit_graph** graph);
FRIT_API void frit_stream_destroy(frit_stream* stream);

/* Enqueues the plan on `stream`, or on the current stream if that is NULL. `workspace` is on the plan's device. */
FRIT_API frit_status frit_plan_run(const frit_plan* plan, void* workspace, size_t bytes, frit_stream* stream);
/* Swaps the arguments called `names` for `tensors` of the same layout. If that fails the plan is unchanged. */
FRIT_API frit_status frit_plan_rebind(frit_plan* plan, const char* const* names, frit_tensor* const* tensors,
                                      size_t count);
FRIT_API void frit_plan_destroy(frit_plan* plan);

FRIT_API frit_status frit_graph_replay(const frit_graph* graph);
FRIT_API void frit_graph_destroy(frit_graph* graph);

#ifdef __cplusplus
}
#endif

#endif
