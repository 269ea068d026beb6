/* frit's C interface. */
#ifndef FRIT_H
#define FRIT_H

#include "frit/config.h"
#include "frit/graph.h"
#include "frit/group.h"
#include "frit/operators.h"
#include "frit/ops.h"
#include "frit/runtime.h"

#if FRIT_HAS_FILES
#include "frit/files.h"
#endif
#if FRIT_HAS_MODELS
#include "frit/embedding.h"
#include "frit/engine.h"
#include "frit/model.h"
#endif

#endif
