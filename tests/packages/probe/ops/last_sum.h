#ifndef PROBE_LAST_SUM_H
#define PROBE_LAST_SUM_H

#include "probe/inner/last_sum.h"

static inline frit_status probe_last_sum_plan(const frit_tensor* x, frit_tensor* y, size_t* bytes, frit_plan** plan) {
  return probe_last_sum_inner_plan(x, -1, y, bytes, plan);
}

#endif
