#ifndef FRIT_OPS_PACK_H
#define FRIT_OPS_PACK_H

#include "frit/runtime.h"

FRIT_BEGIN_C

/* A constant copy of the matrix `weight`, in the layout that its device multiplies fastest. Only frit can allocate
 * that layout, so this has no plan: it makes the tensor, and enqueues the copy on `stream`. */
FRIT_API frit_status frit_pack(const frit_tensor* weight, frit_stream* stream, frit_tensor** packed);

FRIT_END_C

#endif
