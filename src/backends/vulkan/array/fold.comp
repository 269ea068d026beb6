// Reductions of what is in memory, and the pass that merges the parts of any reduction.
#version 460
#include "kernel.glsl"
#include "lane.glsl"
#include "fold_call.glsl"
#ifndef LANE_I64
#include "math.glsl"
#endif

DTYPE(0, kX);
OPTION(0, uint, kFold);
OPTION(1, bool, kByFours);
OPTION(2, bool, kMergesParts);

ARGUMENTS {
  int64_t groups;
  View x;
  FoldCall call;
};

T4 fetch(int64_t result, int64_t start, int64_t i) {
  LOCATE(call.along, i, offsets)
  const int64_t at = x.at + start + offsets[0];
  if (kByFours) return load_four(dtype_of(x, kX), at);
  return T4(load(dtype_of(x, kX), at));
}

#include "fold.glsl"
