#ifndef FRIT_OPS_FROM_BLOCKS_H
#define FRIT_OPS_FROM_BLOCKS_H

#include "frit/runtime.h"

FRIT_BEGIN_C

/* Fills `weight`, which is in a block format, from its bytes as a GGUF file holds them. */
FRIT_API frit_status frit_from_blocks_plan(const frit_tensor* raw_bytes, frit_tensor* weight, size_t* workspace_bytes,
                                           frit_plan** plan);

FRIT_END_C

#endif
