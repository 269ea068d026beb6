// moe_route. A workgroup owns a token, and a thread counts how many experts come before each of its own.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "workgroup.glsl"

OPTION(0, bool, kRanksByScore);  // if not, by the logits
const uint kMaxExperts = 1024;

ARGUMENTS {
  int64_t groups;
  View logits;
  View bias;
  View expert_scale;
  View gates;
  View expert_ids;
  uint experts;
  uint k;
  uint expert_groups;  // 1 unless they rule out some experts
  uint top_groups;
  float scale;
  bool is_softmax;
  bool renormalize;
};

shared uint keys[kMaxExperts], group_keys[kMaxExperts / 2];
/// Until the experts are chosen, it holds the bits of their ranks.
shared uint chosen[kMaxExperts];
float top;

float logit_of(uint expert) { return load_float(logits.dtype, logits.at + group_number() * logits.strides[0], expert); }
float score_of(float logit) { return is_softmax ? exp(logit - top) : 1 / (1 + exp(-logit)); }

/// It sorts as the rank should: the two zeros are equal, and NaN is the largest. No rank has the key 0.
uint key_of(float rank) {
  const uint bits = floatBitsToUint(rank), size = bits & 0x7FFFFFFFu;
  return size > 0x7F800000u ? ~0u : size == bits ? 0x80000000u + size : 0x80000000u - size;
}

bool precedes(uint key, uint owner, uint other_key, uint other) { return key > other_key || (key == other_key && owner < other); }

/// From the sum of its two best ranks, which is NaN if any is.
uint key_of_group(uint first, uint size) {
  float best = -INFINITY, second = -INFINITY;
  for (uint expert = first; expert < first + size; ++expert) {
    if (keys[expert] == ~0u) return ~0u;
    const float rank = uintBitsToFloat(chosen[expert]);
    second = max(second, min(best, rank));
    best = max(best, rank);
  }
  return key_of(best + second);
}

void rule_out_groups() {
  const uint size = experts / expert_groups;
  barrier();
  for (uint group = ME; group < expert_groups; group += THREADS) group_keys[group] = key_of_group(group * size, size);
  barrier();
  for (uint expert = ME; expert < experts; expert += THREADS) {
    uint place = 0;
    for (uint other = 0; other < expert_groups; ++other) place += uint(precedes(group_keys[other], other, group_keys[expert / size], expert / size));
    if (place >= top_groups) keys[expert] = 0;
  }
}

void rank_by_score() {
  float total = 1;
  if (is_softmax) {
    top = -INFINITY, total = 0;
    for (uint expert = ME; expert < experts; expert += THREADS) top = max(top, logit_of(expert));
    top = workgroup_max(top);
    for (uint expert = ME; expert < experts; expert += THREADS) total += score_of(logit_of(expert));
    total = workgroup_sum(total);
  }
  for (uint expert = ME; expert < experts; expert += THREADS) {
    const float rank = score_of(logit_of(expert)) / total + (bias.at != 0 ? load_float(bias.dtype, bias.at, expert) : 0);
    chosen[expert] = floatBitsToUint(rank);
    keys[expert] = key_of(rank);
  }
  if (expert_groups > 1) rule_out_groups();
}

void main() {
  if (group_number() >= groups) return;
  const int64_t first = int64_t(group_number()) * k;
  if (kRanksByScore) rank_by_score();
  for (uint expert = ME; !kRanksByScore && expert < experts; expert += THREADS) keys[expert] = key_of(logit_of(expert));
  barrier();
  for (uint expert = ME; expert < experts; expert += THREADS) {
    const uint own = keys[expert];
    uint place = 0;
    for (uint first = 0; first < experts; first += 8) {
      [[unroll]] for (uint i = 0; i < 8; ++i) place += uint(precedes(keys[first + i], first + i, own, expert)) & uint(first + i < experts);
    }
    if (place >= k) continue;
    chosen[place] = expert;
    AT(Word, expert_ids.at + 4 * (first + place)) = expert;
  }
  barrier();
  if (!kRanksByScore) top = logit_of(chosen[0]);
  float total = 0;
  for (uint i = ME; i < (renormalize ? k : experts); i += THREADS) total += score_of(logit_of(renormalize ? chosen[i] : i));
  total = workgroup_sum(total);
  for (uint i = ME; i < k; i += THREADS) {
    const float own_scale = scale * (expert_scale.at != 0 ? load_float(expert_scale.dtype, expert_scale.at, chosen[i]) : 1);
    store_float(kF32, gates.at, first + i, score_of(logit_of(chosen[i])) / (renormalize || is_softmax ? total : 1) * own_scale);
  }
}
