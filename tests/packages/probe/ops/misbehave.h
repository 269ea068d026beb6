#ifndef PROBE_MISBEHAVE_H
#define PROBE_MISBEHAVE_H

#include "frit/operators.h"

static inline frit_status probe_misbehave(const frit_tensor* x, const char* how) {
  const frit_argument arguments[] = {frit_tensor_argument("x", x), frit_text_argument("how", how)};
  return frit_operator_run("probe.misbehave", arguments, 2, NULL, NULL, 0); /* NOLINT(modernize-use-nullptr) */
}

#endif
