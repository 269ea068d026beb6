/* What passes between frit and an operator package. extension.hpp is the pleasant way to use it.
 *
 * Later revisions only add functions to the end of `frit_host`, and frit goes on reading every earlier layout of the
 * other structs. */
#ifndef FRIT_PACKAGE_H
#define FRIT_PACKAGE_H

#include <string.h>

#include "frit/operators.h"

FRIT_BEGIN_C

enum { FRIT_PACKAGE_REVISION = 1 };

/* Whether two values of one field are alike. Lists never are, and tensors only if they are one handle. */
static inline bool frit_same_value(const frit_argument* a, const frit_argument* b) {
  if (a->kind != b->kind) return false;
  switch (a->kind) {
    case FRIT_ARGUMENT_NONE: return true;
    case FRIT_ARGUMENT_TENSOR: return a->value.tensor == b->value.tensor;
    case FRIT_ARGUMENT_SCALAR:
      return a->value.scalar.integer == b->value.scalar.integer && a->value.scalar.real == b->value.scalar.real;
    case FRIT_ARGUMENT_DTYPE: return a->value.dtype == b->value.dtype;
    case FRIT_ARGUMENT_TEXT: return strcmp(a->value.text, b->value.text) == 0;
    default: return false;
  }
}

/* Each is valid during the callback that is given it: a shape rule, a planner, and a step. */
typedef struct frit_check frit_check;
typedef struct frit_builder frit_builder;
typedef struct frit_run frit_run;

/* Workgroups of a Vulkan compute shader. `code` is SPIR-V that never moves, and `arguments` its one uniform block. */
typedef struct frit_dispatch {
  const uint32_t* code;
  size_t words;
  int64_t groups;
  const void* arguments;
  size_t bytes;
  frit_tensors reads;
  frit_tensors writes;
} frit_dispatch;

typedef struct frit_host {
  const char* (*last_error)(void);
  /* Keeps the message of a callback's failure, and returns `status`. */
  frit_status (*fail)(const char* message, frit_status status);

  /* Those of runtime.h. */
  frit_status (*tensor_number)(frit_scalar value, frit_tensor** tensor);
  frit_status (*tensor_share)(const frit_tensor* tensor, frit_tensor** view);
  frit_status (*tensor_slice)(const frit_tensor* tensor, int axis, int64_t start, int64_t stop, int64_t step,
                              frit_tensor** view);
  frit_status (*tensor_permute_dims)(const frit_tensor* tensor, frit_ints axes, frit_tensor** view);
  frit_status (*tensor_broadcast_to)(const frit_tensor* tensor, frit_ints shape, frit_tensor** view);
  frit_status (*tensor_reshape)(const frit_tensor* tensor, frit_ints shape, frit_tensor** view);
  frit_ints (*tensor_shape)(const frit_tensor* tensor);
  frit_ints (*tensor_byte_strides)(const frit_tensor* tensor);
  frit_dtype (*tensor_dtype)(const frit_tensor* tensor);
  void (*tensor_destroy)(frit_tensor* tensor);

  /* For shape rules. The first two pass an absent tensor. */
  frit_status (*check_shape)(frit_check* check, const char* name, frit_ints shape, const char* reason);
  frit_status (*check_rank)(frit_check* check, const char* name, int least, int most, const char* axes);
  frit_status (*state_output)(frit_check* check, const char* name, frit_ints shape, frit_dtype dtype,
                              frit_tensor** output);
  /* Replaces an attribute, as kernels and the decomposition will see it. */
  frit_status (*set_attribute)(frit_check* check, const frit_argument* attribute);

  /* For decompositions and kernels. An output that is not among the arguments becomes a temporary. */
  frit_status (*record)(frit_builder* plan, const char* name, const frit_argument* arguments, size_t count,
                        frit_tensor** outputs, size_t output_count);
  frit_status (*temporary)(frit_builder* plan, frit_ints shape, frit_dtype dtype, frit_tensor** tensor);
  /* Temporaries that are made between these two share their memory with later ones. */
  frit_status (*open_scope)(frit_builder* plan);
  void (*close_scope)(frit_builder* plan);
  /* `step` is called when the plan runs, or once when a GPU's graph is built. `destroy` is called even on failure. */
  frit_status (*launch)(frit_builder* plan, frit_status (*step)(void* state, const frit_run* run), void* state,
                        void (*destroy)(void* state));

  /* For steps: on any backend, then on the CPU, CUDA and Vulkan. */
  void* (*address)(const frit_run* run, const frit_tensor* tensor);
  frit_status (*run_tasks)(const frit_run* run, int64_t count, void (*task)(void* state, int64_t index), void* state);
  frit_status (*cuda_stream)(const frit_run* run, void** stream);
  frit_status (*dispatch)(const frit_run* run, const frit_dispatch* dispatch);

  /* Those of group.h. A group among the arguments is valid during the callback. */
  int (*group_rank)(const frit_group* group);
  int (*group_size)(const frit_group* group);
} frit_host;

/* clang-format off */
enum {
  FRIT_FIELD_INPUT, FRIT_FIELD_UPDATED, FRIT_FIELD_OUTPUT, FRIT_FIELD_INPUTS, FRIT_FIELD_BOOLEAN, FRIT_FIELD_INTEGER,
  FRIT_FIELD_REAL, FRIT_FIELD_SCALAR, FRIT_FIELD_INTS, FRIT_FIELD_PAIRS, FRIT_FIELD_DTYPE, FRIT_FIELD_DEVICE,
  FRIT_FIELD_CHOICE, FRIT_FIELD_GROUP
};
/* clang-format on */

/* As `frit::Field`. In these structs a text may be empty, but not NULL. */
typedef struct frit_package_field {
  const char* name;
  int32_t kind;
  bool optional;
  bool positional;
  int32_t since;
  uint64_t dtypes; /* one bit for each */
  int32_t same_dtype_as;
  uint32_t may_alias;
  const char* choices; /* with spaces between them */
  const char* usual;
} frit_package_field;

/* As `frit::Schema`. A callback gets every field of the operator as an argument. */
typedef struct frit_package_operator {
  const char* name;
  const char* doc;
  const char* family;
  const char* c_api;
  const frit_package_field* fields;
  size_t field_count;
  int32_t principal;
  /* NULL for the elementwise rule. */
  frit_status (*infer)(frit_check* check, const frit_argument* arguments, size_t count);
  /* NULL for a primitive. */
  frit_status (*decompose)(frit_builder* plan, const frit_argument* arguments, size_t count);
} frit_package_operator;

typedef struct frit_package_kernel {
  const char* name;
  /* Of the operator, as the kernel knows it. It is offered no call that sets a later field. */
  int32_t version;
  const char* backend;
  uint64_t dtypes;
  const void* state;
  /* Leaves `planned` false to pass the call on. */
  frit_status (*plan)(const void* state, frit_builder* plan, const frit_argument* arguments, size_t count,
                      bool* planned);
} frit_package_kernel;

typedef struct frit_package {
  /* These three come first in every revision. */
  uint32_t revision;
  const char* vendor;
  const char* needs; /* the oldest version of frit that it works with */
  const frit_package_operator* operators;
  size_t operator_count;
  const frit_package_kernel* kernels;
  size_t kernel_count;
} frit_package;

/* The one symbol that a package exports. It keeps `host`, and calls nothing in it yet. */
FRIT_API const frit_package* frit_package_entry(const frit_host* host);

FRIT_END_C

#endif
