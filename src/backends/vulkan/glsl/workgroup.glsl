// Sums and maxima over a workgroup. All threads get the result.
#include "warp.glsl"

shared vec4 of_warps[kWarps];

vec4 gather_warps(vec4 mine, bool sums) {
  barrier();
  if (is_first_lane()) of_warps[warp_id()] = mine;
  barrier();
  vec4 result = of_warps[0];
  for (uint i = 1; i < kWarps; ++i) result = sums ? result + of_warps[i] : max(result, of_warps[i]);
  return result;
}

vec4 workgroup_sum(vec4 value) { return gather_warps(warp_sum(value), true); }
vec4 workgroup_max(vec4 value) { return gather_warps(warp_max(value), false); }
float workgroup_sum(float value) { return gather_warps(vec4(warp_sum(value)), true).x; }
float workgroup_max(float value) { return gather_warps(vec4(warp_max(value)), false).x; }
