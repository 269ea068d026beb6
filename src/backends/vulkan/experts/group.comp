// A stable counting sort of the choices by expert, as `kernels::Grouping` describes it. A workgroup owns one group, and a
// thread a stretch of the choices. It counts the rows before its own, and then places them.
#version 460
#include "kernel.glsl"

ARGUMENTS {
  int64_t groups;
  View expert_ids;
  View mask;
  View counts;
  View route;
  View tokens;
  Faults faults;
  uint choices;
  uint k;
  uint experts;
};

/// For each thread: how many of its choices are in earlier groups, and in this one.
shared uvec2 tallies[THREADS];

uint group_of(uint choice) {
  if (mask.at != 0 && uint(AT(Byte, mask.at + choice)) == 0) return experts;
  const int64_t id = load_index(expert_ids, choice);
  return check(faults, id, experts, kExpertId) ? uint(id) : experts;
}

void main() {
  if (group_number() >= groups) return;
  const uint own = group_number(), stretch = (choices + THREADS - 1) / THREADS;
  const uint first = ME * stretch, end = min(choices, first + stretch);
  uvec2 tally = uvec2(0);
  for (uint choice = first; choice < end; ++choice) {
    const uint found = group_of(choice);
    tally += uvec2(found < own, found == own);
  }
  tallies[ME] = tally;
  barrier();
  uint row = 0, before = 0;
  for (uint other = 0; other < THREADS; ++other) {
    row += tallies[other].x;
    before += other < ME ? tallies[other].y : 0;
  }
  if (ME == THREADS - 1 && own < experts) AT(Word, counts.at + 4 * int64_t(own)) = before + tally.y;
  row += before;
  for (uint choice = first; tally.y > 0 && choice < end; ++choice) {
    if (group_of(choice) != own) continue;
    AT(Word, route.at + 4 * int64_t(choice)) = own < experts ? row : ~0u;
    AT(Word, tokens.at + 4 * int64_t(row++)) = own < experts ? choice / k : ~0u;
  }
}
