// A warp is `kWarpSize` threads of a workgroup that add up values together. Where the pipeline requires full subgroups
// it is a subgroup. Elsewhere a driver may leave any lanes of a subgroup idle, so a warp is a run of local invocations
// that meet in shared memory. That takes barriers: every thread of the workgroup must then reach each of these calls.
// The size of a workgroup is a multiple of `kWarpSize`.
#extension GL_KHR_shader_subgroup_shuffle : require

layout(constant_id = 12) const bool kFullSubgroups = false;
layout(constant_id = 13) const uint kWarpSize = 1;
const uint kWarps = THREADS / kWarpSize;

uint warp_id() { return kFullSubgroups ? gl_SubgroupID : ME / kWarpSize; }
uint lane_id() { return kFullSubgroups ? gl_SubgroupInvocationID : ME % kWarpSize; }
bool is_first_lane() { return kFullSubgroups ? subgroupElect() : lane_id() == 0; }

shared vec4 of_lanes[kFullSubgroups ? 1 : THREADS];

vec4 reduce_in_shared(vec4 mine, uint lanes, bool sums) {
  barrier();
  of_lanes[ME] = mine;
  barrier();
  const uint first = ME / lanes * lanes;
  vec4 result = of_lanes[first];
  for (uint i = 1; i < lanes; ++i) result = sums ? result + of_lanes[first + i] : max(result, of_lanes[first + i]);
  return result;
}

#define WARP_REDUCTIONS(Type)                                                                                                   \
  Type warp_sum(Type mine) { return kFullSubgroups ? subgroupAdd(mine) : Type(reduce_in_shared(padded(mine), kWarpSize, true)); } \
  Type warp_max(Type mine) { return kFullSubgroups ? subgroupMax(mine) : Type(reduce_in_shared(padded(mine), kWarpSize, false)); }

vec4 padded(float value) { return vec4(value); }
vec4 padded(vec2 value) { return value.xyxy; }
vec4 padded(vec4 value) { return value; }
WARP_REDUCTIONS(float)
WARP_REDUCTIONS(vec2)
WARP_REDUCTIONS(vec4)

/// The sum over each run of `lanes` lanes, a power of two up to `kWarpSize`.
float cluster_sum(float mine, uint lanes) {
  if (!kFullSubgroups) return reduce_in_shared(vec4(mine), lanes, true).x;
  [[unroll]] for (uint distance = 1; distance < lanes; distance *= 2) mine += subgroupShuffleXor(mine, distance);
  return mine;
}
