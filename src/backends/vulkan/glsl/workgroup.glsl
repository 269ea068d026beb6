// Sums and maxima over a workgroup, whose subgroups may have any size. All threads get the result.
shared vec4 of_subgroups[THREADS / 4 + 1];

vec4 gather_subgroups(vec4 mine, bool sums) {
  barrier();
  if (subgroupElect()) of_subgroups[gl_SubgroupID] = mine;
  barrier();
  vec4 result = of_subgroups[0];
  for (uint i = 1; i < gl_NumSubgroups; ++i) result = sums ? result + of_subgroups[i] : max(result, of_subgroups[i]);
  return result;
}

vec4 workgroup_sum(vec4 value) { return gather_subgroups(subgroupAdd(value), true); }
float workgroup_sum(float value) { return gather_subgroups(vec4(subgroupAdd(value)), true).x; }
float workgroup_max(float value) { return gather_subgroups(vec4(subgroupMax(value)), false).x; }
