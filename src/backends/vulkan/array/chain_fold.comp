// A chain that ends in a reduction by rows. Threads own the elements that they own in fold.comp, and so add them up in
// the same order.
#version 460
#include "kernel.glsl"
#include "lane.glsl"
#include "chain_call.glsl"
#include "fold_call.glsl"

OPTION(0, uint, kFold);
OPTION(1, bool, kByFours);
const bool kMergesParts = false;

ARGUMENTS {
  int64_t groups;
  ChainCall chain;
  FoldCall call;
};

#include "chain.glsl"

T4 fetch(int64_t result, int64_t start, int64_t i) {
  T4 values = T4(0);
  [[dont_unroll]] for (uint e = 0; e < (kByFours ? 4 : 1); e += kWidth) {
    const T4 found = evaluate(result * call.elements + i + e);
    values = kWidth == 4 ? found : mix(values, found.xxxx, equal(uvec4(0, 1, 2, 3), uvec4(e)));
  }
  return values;
}

#include "fold.glsl"
