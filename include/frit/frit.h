/* frit's C interface. */
#ifndef FRIT_H
#define FRIT_H

#include "frit/ops.h"
#include "frit/runtime.h"

#endif
