// moe_route. A workgroup owns a token, and a thread counts how many experts come before each of its own.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "workgroup.glsl"

const uint kMaxExperts = 1024;

ARGUMENTS {
  int64_t groups;
  View logits;
  View gates;
  View expert_ids;
  uint experts;
  uint k;
  bool is_softmax;
  bool renormalize;
};

shared uint keys[kMaxExperts];
shared float chosen[kMaxExperts];

float logit_of(uint expert) { return load_float(logits.dtype, logits.at + group_number() * logits.strides[0], expert); }
float score_of(float logit) { return is_softmax ? exp(logit - chosen[0]) : 1 / (1 + exp(-logit)); }

/// It sorts as the logit should: the two zeros are equal, and NaN is the largest.
uint key_of(float logit) {
  const uint bits = floatBitsToUint(logit), size = bits & 0x7FFFFFFFu;
  return size > 0x7F800000u ? ~0u : size == bits ? 0x80000000u + size : 0x80000000u - size;
}

void main() {
  if (group_number() >= groups) return;
  const int64_t first = int64_t(group_number()) * k;
  for (uint expert = ME; expert < experts; expert += THREADS) keys[expert] = key_of(logit_of(expert));
  barrier();
  for (uint expert = ME; expert < experts; expert += THREADS) {
    const uint own = keys[expert];
    uint place = 0;
    for (uint other = 0; other < experts; ++other) place += uint(keys[other] > own || (keys[other] == own && other < expert));
    if (place >= k) continue;
    chosen[place] = logit_of(expert);
    AT(Word, expert_ids.at + 4 * (first + place)) = expert;
  }
  barrier();
  float total = 0;
  for (uint i = ME; i < (renormalize ? k : experts); i += THREADS) total += score_of(renormalize ? chosen[i] : logit_of(i));
  total = workgroup_sum(total);
  for (uint i = ME; i < k; i += THREADS) store_float(kF32, gates.at, first + i, score_of(chosen[i]) / (renormalize || is_softmax ? total : 1));
}
