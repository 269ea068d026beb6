/* Operators by name, in C: frit's own and those of packages. */
#ifndef FRIT_OPERATORS_H
#define FRIT_OPERATORS_H

#include "frit/runtime.h"

FRIT_BEGIN_C

enum {
  FRIT_ARGUMENT_NONE,
  FRIT_ARGUMENT_TENSOR,
  FRIT_ARGUMENT_TENSORS,
  FRIT_ARGUMENT_SCALAR,
  FRIT_ARGUMENT_INTS,
  FRIT_ARGUMENT_DTYPE,
  FRIT_ARGUMENT_TEXT,
  FRIT_ARGUMENT_GROUP
};

/* The value of one input, attribute or output. The functions below make them. */
typedef struct frit_argument {
  const char* name;
  int32_t kind;
  union {
    const frit_tensor* tensor;
    frit_tensors tensors;
    frit_scalar scalar;
    frit_ints ints;
    frit_dtype dtype;
    const char* text;
    const frit_group* group;
  } value;
} frit_argument;

/* Takes any default from an optional field. */
static inline frit_argument frit_no_argument(const char* name) {
  const frit_argument argument = {name, FRIT_ARGUMENT_NONE, {NULL}}; /* NOLINT(modernize-use-nullptr) */
  return argument;
}

#define FRIT_ARGUMENT_MAKER(member, Type, constant)                                     \
  static inline frit_argument frit_##member##_argument(const char* name, Type member) { \
    frit_argument argument = frit_no_argument(name);                                    \
    argument.kind = constant;                                                           \
    argument.value.member = member;                                                     \
    return argument;                                                                    \
  }
/* frit_tensor_argument(name, tensor), and so on. A text is a choice or a device. A NULL tensor, text or group, and
 * FRIT_DTYPE_DEFAULT, leave the field as it is by default. */
FRIT_ARGUMENT_MAKER(tensor, const frit_tensor*, FRIT_ARGUMENT_TENSOR)
FRIT_ARGUMENT_MAKER(tensors, frit_tensors, FRIT_ARGUMENT_TENSORS)
FRIT_ARGUMENT_MAKER(scalar, frit_scalar, FRIT_ARGUMENT_SCALAR)
FRIT_ARGUMENT_MAKER(ints, frit_ints, FRIT_ARGUMENT_INTS)
FRIT_ARGUMENT_MAKER(dtype, frit_dtype, FRIT_ARGUMENT_DTYPE)
FRIT_ARGUMENT_MAKER(text, const char*, FRIT_ARGUMENT_TEXT)
FRIT_ARGUMENT_MAKER(group, const frit_group*, FRIT_ARGUMENT_GROUP)
#undef FRIT_ARGUMENT_MAKER

/* It serves for a boolean too, as 0 or 1. */
static inline frit_argument frit_int_argument(const char* name, int64_t value) {
  const frit_scalar scalar = {true, value, 0};
  return frit_scalar_argument(name, scalar);
}

static inline frit_argument frit_real_argument(const char* name, double value) {
  const frit_scalar scalar = {false, 0, value};
  return frit_scalar_argument(name, scalar);
}

/* The operators, sorted by name. Loading a package renumbers them, but a name lasts as long as the process. */
FRIT_API frit_status frit_operator_count(size_t* count);
FRIT_API frit_status frit_operator_at(size_t index, const char** name);
/* JSON that describes every operator or, unless `vendor` is NULL, those of one vendor. `frit_free` frees it. */
FRIT_API frit_status frit_describe_operators(const char* vendor, char** json);

/* Checks the arguments, whose tensors need no memory, and describes each of the operator's outputs. */
FRIT_API frit_status frit_operator_infer(const char* name, const frit_argument* arguments, size_t count,
                                         frit_tensor** outputs, size_t output_count);
/* Both allocate the outputs that are not among the arguments. `frit_plan_tensor` gives those of a plan. */
FRIT_API frit_status frit_operator_plan(const char* name, const frit_argument* arguments, size_t count,
                                        size_t* workspace_bytes, frit_plan** plan);
/* It takes its workspace from the pool. If `stream` is capturing, this adds the operator to the graph.
 * `output_count` is the operator's number of outputs, or 0. */
FRIT_API frit_status frit_operator_run(const char* name, const frit_argument* arguments, size_t count,
                                       frit_stream* stream, frit_tensor** outputs, size_t output_count);

/* Loads an operator package, or those of a folder. */
FRIT_API frit_status frit_load_packages(const char* path);

/* For the generated headers of packages: clears `plan`, and fails with "`name`: output `output` is NULL". */
FRIT_API frit_status frit_refuse_null(const char* name, const char* output, frit_plan** plan);

FRIT_END_C

#endif
