/* The C interface to devices, tensors, streams, plans and graphs. frit.h adds the rest.
 *
 * A function that fails returns its reason, and sets what it would have made to NULL. Whatever a function makes, the
 * caller destroys, in any order: each object keeps what it needs of the others. Destroying NULL does nothing. */
#ifndef FRIT_RUNTIME_H
#define FRIT_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "frit/dtype_table.h"
#include "frit/export.h"

FRIT_BEGIN_C

typedef enum frit_status {
  FRIT_OK,
  FRIT_ERROR_VALUE,
  FRIT_ERROR_TYPE,
  FRIT_ERROR_IO,
  FRIT_ERROR_MEMORY,
  FRIT_ERROR_RUNTIME,
  FRIT_CANCELLED
} frit_status;

/* One of the values in dtype_table.h. It is an integer so that any value can be passed, and refused. */
typedef int32_t frit_dtype;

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
typedef struct frit_group frit_group;

typedef struct frit_tensors {
  const frit_tensor* const* values;
  size_t count;
} frit_tensors;

/* The message of this thread's latest failure. It is valid until the next one. */
FRIT_API const char* frit_last_error(void);

/* Of the library that is running, such as "0.1.0". */
FRIT_API const char* frit_version(void);
/* Frees a text or a list of tokens that frit has made. */
FRIT_API void frit_free(void* memory);

/* Devices. Wherever a function takes one, it is an id such as "cpu", "cuda:0" or "auto"; NULL is the default device. */

/* The texts last as long as the process. */
typedef struct frit_device_info {
  const char* id;
  const char* name;
  const char* features;
  size_t total_memory;
  /* The bytes that frit holds: for live tensors, with its cache too, the most so far, and the cap. */
  size_t in_use, reserved, peak, limit;
  bool keeps_subnormals;
} frit_device_info;

/* This loads each backend. Device 0 is the CPU. */
FRIT_API frit_status frit_device_count(size_t* count);
FRIT_API frit_status frit_device_at(size_t index, const char** device);
/* For a device that is absent, the error says why. */
FRIT_API frit_status frit_device_describe(const char* device, frit_device_info* info);
FRIT_API frit_status frit_device_set_memory_limit(const char* device, size_t bytes);
/* Gives cached memory back to the system. */
FRIT_API frit_status frit_device_trim(const char* device);
/* The threads that CPU operators use. */
FRIT_API int frit_thread_count(void);
FRIT_API frit_status frit_set_thread_count(int count);

/* Makes repeatable, from here on, the numbers of the random operators that are given no seed. */
FRIT_API void frit_seed(int64_t value);

/* Tensors. */

/* Uninitialised, in row-major order. */
FRIT_API frit_status frit_tensor_create(frit_ints shape, frit_dtype dtype, const char* device, frit_tensor** tensor);
/* A view of the caller's host or CUDA memory, which must outlast the plans and the work that use it.
 * `byte_strides` has one entry for each axis, or is NULL for row-major order. */
FRIT_API frit_status frit_tensor_borrow(void* data, frit_ints shape, const int64_t* byte_strides, frit_dtype dtype,
                                        const char* device, frit_tensor** tensor);
/* A shape and a dtype with no memory behind them, for `frit_operator_infer`. */
FRIT_API frit_status frit_tensor_describe(frit_ints shape, frit_dtype dtype, frit_tensor** tensor);
/* A number, for an operand that takes one. It serves on any device, and adopts the dtype of the other operands. */
FRIT_API frit_status frit_tensor_number(frit_scalar value, frit_tensor** tensor);
/* Both copy the whole tensor in row-major order. Reading waits for `stream`; NULL is the current stream. */
FRIT_API frit_status frit_tensor_write(frit_tensor* tensor, const void* host, size_t bytes, frit_stream* stream);
FRIT_API frit_status frit_tensor_read(const frit_tensor* tensor, void* host, size_t bytes, frit_stream* stream);
/* The tensor on `device`: a copy, unless it is there already. */
FRIT_API frit_status frit_tensor_to(const frit_tensor* tensor, const char* device, frit_tensor** moved);

/* Views share the tensor's memory. The first is the whole of it. A negative axis counts from the end. */
FRIT_API frit_status frit_tensor_share(const frit_tensor* tensor, frit_tensor** view);
FRIT_API frit_status frit_tensor_slice(const frit_tensor* tensor, int axis, int64_t start, int64_t stop, int64_t step,
                                       frit_tensor** view);
FRIT_API frit_status frit_tensor_permute_dims(const frit_tensor* tensor, frit_ints axes, frit_tensor** view);
FRIT_API frit_status frit_tensor_broadcast_to(const frit_tensor* tensor, frit_ints shape, frit_tensor** view);
/* It fails if that would take a copy. One extent may be -1. */
FRIT_API frit_status frit_tensor_reshape(const frit_tensor* tensor, frit_ints shape, frit_tensor** view);

/* The lists are valid as long as the tensor is. A NULL tensor has no extents, no dtype, no device and no data. */
FRIT_API frit_ints frit_tensor_shape(const frit_tensor* tensor);
FRIT_API frit_ints frit_tensor_byte_strides(const frit_tensor* tensor);
FRIT_API frit_dtype frit_tensor_dtype(const frit_tensor* tensor);
/* The size of a row-major copy. */
FRIT_API size_t frit_tensor_bytes(const frit_tensor* tensor);
FRIT_API const char* frit_tensor_device(const frit_tensor* tensor);
/* The first element's address on its device. */
FRIT_API void* frit_tensor_data(const frit_tensor* tensor);
FRIT_API void frit_tensor_destroy(frit_tensor* tensor);

/* Streams. Where one may be NULL, that is the current stream of the device, which `frit_stream_current` gives. */

FRIT_API frit_status frit_stream_create(const char* device, frit_stream** stream);
FRIT_API frit_status frit_stream_current(const char* device, frit_stream** stream);
/* Work goes to the caller's `cudaStream_t`, which must outlast that work. NULL is CUDA's default stream. */
FRIT_API frit_status frit_stream_borrow(const char* device, void* cuda_stream, frit_stream** stream);
/* The `cudaStream_t` of a CUDA stream, else NULL. */
FRIT_API void* frit_stream_handle(const frit_stream* stream);
/* Waits for all its work, then reports any fault that a GPU's kernel met. */
FRIT_API frit_status frit_stream_synchronize(frit_stream* stream);
/* Makes later work on `stream` wait for the work now enqueued on `other`. */
FRIT_API frit_status frit_stream_wait_for(frit_stream* stream, const frit_stream* other);
/* Until the capture ends, what this thread runs on the stream is added to a graph instead. */
FRIT_API frit_status frit_stream_begin_capture(frit_stream* stream);
FRIT_API frit_status frit_stream_end_capture(frit_stream* stream, frit_graph** graph);
FRIT_API void frit_stream_cancel_capture(frit_stream* stream);
FRIT_API void frit_stream_destroy(frit_stream* stream);

/* Plans and graphs. */

/* Enqueues the plan. `workspace` is memory on the plan's device, of any alignment, such as the data of a tensor. */
FRIT_API frit_status frit_plan_run(const frit_plan* plan, void* workspace, size_t bytes, frit_stream* stream);
/* Swaps the arguments called `names` for `tensors` of the same layout. If that fails the plan is unchanged. */
FRIT_API frit_status frit_plan_rebind(frit_plan* plan, const char* const* names, frit_tensor* const* tensors,
                                      size_t count);
/* The input or output called `name`. */
FRIT_API frit_status frit_plan_tensor(const frit_plan* plan, const char* name, frit_tensor** tensor);
FRIT_API void frit_plan_destroy(frit_plan* plan);

/* Enqueues its operators on the stream that captured them. */
FRIT_API frit_status frit_graph_replay(const frit_graph* graph);
FRIT_API void frit_graph_destroy(frit_graph* graph);

FRIT_END_C

#endif
