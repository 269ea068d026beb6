// sample, with the arithmetic of sampling.hpp. A workgroup owns a row, and a thread a stretch of its tokens. A threshold
// is found two bits at a time, by adding up integers, so the result does not depend on any order.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "philox.glsl"

ARGUMENTS {
  int64_t groups;
  View logits;
  View counter;
  View history;
  View settings;
  View seeds;
  View penalties;
  View mask;
  View scores;  // workspace
  View tokens;
  int64_t history_length;
  uint64_t usual_top_k;
  uint64_t usual_top_p;  // in units of 2^-63
  uint64_t usual_least_mass;
  Seed seed;
  Faults faults;
  uint vocabulary;
  float usual_temperature;
  float usual_penalty;
  bool is_strict;
};

layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Score { float value; };
#define SCORE(token) AT(Score, scores.at + 4 * (int64_t(group_number()) * vocabulary + (token)))

const float kTopMass = 274877906944.0;
shared u64vec4 of_threads[THREADS];
float top, temperature;
uint64_t top_k, top_p, least_mass;

float setting(uint i, float most) {
  const float value = load_float(kF32, settings.at, 4 * int64_t(group_number()) + i);
  return !isnan(value) && value > 0 ? min(value, most) : 0;
}

void read_settings() {
  temperature = usual_temperature, top_k = usual_top_k, top_p = usual_top_p, least_mass = usual_least_mass;
  if (settings.at == 0) return;
  temperature = setting(0, uintBitsToFloat(0x7F7FFFFFu));
  top_k = uint(setting(1, float(vocabulary))) % vocabulary;
  top_p = uint64_t(setting(2, 1) * 4611686018427387904.0) * 2;
  least_mass = uint64_t(setting(3, 1) * kTopMass);
}

bool allows(uint token) {
  return mask.at == 0 || (load_bits(4, mask.at + 4 * (int64_t(group_number()) * ((vocabulary + 31) / 32) + token / 32)) >> token % 32 & 1) != 0;
}

uint order_key(float score) {
  const uint bits = score == 0 ? 0 : floatBitsToUint(score);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}

float logit_of(uint token) { return load_float(logits.dtype, logits.at + group_number() * logits.strides[0], token); }
float score_of(float logit) { return min(logit, uintBitsToFloat(0x7F7FFFFFu)); }

/// The sums of x, y and z over the threads up to this one, and the largest w. `whole` gets those of all threads.
u64vec4 accumulate(u64vec4 mine, out u64vec4 whole) {
  for (uint distance = 1;; distance *= 2) {
    barrier();
    of_threads[ME] = mine;
    barrier();
    if (distance == THREADS) break;
    if (ME >= distance) mine = u64vec4(mine.xyz + of_threads[ME - distance].xyz, max(mine.w, of_threads[ME - distance].w));
  }
  whole = of_threads[THREADS - 1];
  return mine;
}

uint64_t mass_of(float score, uint least_key, uint64_t least) {
  const uint64_t mass = order_key(score) < least_key ? 0 : uint64_t(score == top ? kTopMass : exp((score - top) / temperature) * kTopMass);
  return mass >= least ? mass : 0;
}

uint64_t high_product(uint64_t a, uint64_t b) {
  const u64vec2 x = unpackUint2x32(a), y = unpackUint2x32(b);
  const uint64_t middle = x.y * y.x + (x.x * y.x >> 32);
  return x.y * y.y + (middle >> 32) + (x.x * y.y + uint(middle) >> 32);
}

/// The largest key such that the scores from it up number, or weigh, at least `wanted`.
uint find_threshold(uint64_t wanted, bool counts, uint least_key) {
  uint found = 0;
  for (int shift = 30; shift >= 0; shift -= 2) {
    const uvec3 tried = found | uvec3(1, 2, 3) << shift;
    u64vec4 sums = u64vec4(0);
    for (uint token = ME; token < vocabulary; token += THREADS) {
      const float score = SCORE(token);
      sums.xyz += u64vec3(greaterThanEqual(uvec3(order_key(score)), tried)) * (counts ? 1 : mass_of(score, least_key, 0));
    }
    accumulate(sums, sums);
    found = sums.z >= wanted ? tried.z : sums.y >= wanted ? tried.y : sums.x >= wanted ? tried.x : found;
  }
  return found;
}

uint64_t total_of(uvec2 stretch, uint least_key, uint64_t least) {
  uint64_t total = 0;
  for (uint token = stretch.x; token < stretch.y; ++token) total += mass_of(SCORE(token), least_key, least);
  return total;
}

void main() {
  if (group_number() >= groups) return;
  uint nans = 0, finites = 0;
  for (uint token = ME; token < vocabulary; token += THREADS) {
    const float logit = logit_of(token);
    nans += uint(isnan(logit));
    finites += uint(!isnan(logit) && !isinf(logit));
    SCORE(token) = allows(token) ? score_of(logit) : -INFINITY;
  }
  memoryBarrierBuffer();
  barrier();
  for (int64_t i = ME; i < history_length; i += THREADS) {
    const int64_t entry = group_number() * history_length + i, token = load_index(history, entry);
    if (token < 0 || token >= vocabulary || !allows(uint(token))) continue;
    const float plain = score_of(logit_of(uint(token)));
    vec2 change = vec2(usual_penalty, 0);
    if (penalties.at != 0) change = vec2(load_float(kF32, penalties.at, 2 * entry), load_float(kF32, penalties.at, 2 * entry + 1));
    const float score = (plain > 0 ? plain / change.x : plain * change.x) + change.y;
    SCORE(token) = isnan(score) ? -INFINITY : score_of(score);
  }
  memoryBarrierBuffer();
  barrier();
  u64vec4 whole = u64vec4(nans, finites, 0, 0);
  for (uint token = ME; token < vocabulary; token += THREADS) whole.w = max(whole.w, packUint2x32(uvec2(~token, order_key(SCORE(token)))));
  accumulate(whole, whole);
  const int64_t result = tokens.at + 8 * int64_t(group_number());
  if (whole.x != 0 || whole.y == 0 || uint(whole.w >> 32) == order_key(-INFINITY)) {
    if (ME == 0 && is_strict) report(faults, whole.x != 0 ? kNanLogits : kNoFiniteLogits, group_number());
    if (ME == 0) store_bits(8, result, is_strict ? 0ul : ~0ul);
    return;
  }
  read_settings();
  if (temperature == 0) {
    if (ME == 0) store_bits(8, result, ~uint(whole.w));
    return;
  }
  top = SCORE(~uint(whole.w));

  const uvec2 stretch = min(uvec2(ME, ME + 1) * ((vocabulary + THREADS - 1) / THREADS), vocabulary);
  uint least_key = 0;
  if (top_k > 0) least_key = find_threshold(top_k, true, 0);
  if (top_p >> 63 == 0) {
    accumulate(u64vec4(total_of(stretch, least_key, 0)), whole);
    least_key = find_threshold(max(high_product(2 * top_p, whole.x), 1ul), false, least_key);
  }
  const uint64_t mine = total_of(stretch, least_key, least_mass);
  const uint64_t before = accumulate(u64vec4(mine), whole).x - mine;
  uint64_t number = 0;
  if (counter.at != 0) number = uint64_t(load_index(counter, group_number()));
  Seed own_seed = seed;
  if (seeds.at != 0) own_seed.value = uint64_t(load_index(seeds, group_number()));
  uint64_t drawn = high_product(packUint2x32(philox(own_seed, number, seeds.at != 0 ? 0 : group_number()).xy), whole.x) - before;
  if (drawn >= mine) return;
  uint token = stretch.x;
  for (; token + 1 < stretch.y && mass_of(SCORE(token), least_key, least_mass) <= drawn; ++token) drawn -= mass_of(SCORE(token), least_key, least_mass);
  store_bits(8, result, token);
}
