// Attention without matrix units. A workgroup owns up to four queries, and one part of their keys. A team of
// neighbouring lanes takes a few keys at a time, with some vectors of every row in each thread. The teams meet at the
// end, and the workgroup that finishes last joins the parts, in their order.
#include "workgroup.glsl"

const uint kTeams = THREADS / kTeam, kRound = kTeams * kKeys;

layout(buffer_reference, buffer_reference_align = 4) coherent buffer Partial { float value; };
layout(buffer_reference, buffer_reference_align = 4) coherent buffer Counter { uint value; };
shared Vec8 of_teams[THREADS];
shared bool is_last;

Vec8 query[kQueries * kVectors], sums[kQueries * kVectors];
uvec4 firsts, lasts;
vec4 tops, totals;

uint column_of(uint vector) { return 8 * (me % kTeam + vector * kTeam); }
uint start_of_vector(uint vector, uint width) { return kAligned ? min(column_of(vector), width - 8) : column_of(vector); }

Vec8 load_cached(int64_t row, uint vector, uint width) {
  const uint first = start_of_vector(vector, width);
  if (kCache != kF8_E4M3) return load_some(kAligned, dtype_of(keys, kCache), row, first, width, 0);
  uvec2 codes = uvec2(0);
  if (kAligned) codes = AT(Pair, row + first);
  for (uint k = 0; !kAligned && k < 8 && first + k < width; ++k) codes[k / 4] |= uint(AT(Byte, row + first + k)) << k % 4 * 8;
  return Vec8(from_e4m3(codes.x), from_e4m3(codes.y));
}

/// Minus infinity hides the key.
float masked(float score, uint j, uint key) {
  if (key < firsts[j] || key >= lasts[j]) return -INFINITY;
  if (kCapped) score = softcap * tanh_of(score / softcap);
  if (!kMasked) return score;
  const int64_t at = row_of(mask, j) + key * mask.strides[3];
  const float bias = mask.dtype != kBool ? load_float(mask.dtype, at, 0) : load_bits(1, at) != 0 ? 0 : -INFINITY;
  return bias == -INFINITY ? bias : score + bias;
}

void take_keys(uint first, uint lowest, uint last) {
  const i64vec2 found = find_slot(paging, sequence, clamp(first, lowest, (last - 1) / kKeys * kKeys)), slot = max(found, 0l);
  const int64_t key_rows = cached_row(keys, slot, kv_head), value_rows = cached_row(values, slot, kv_head);
  Vec8 key[kKeys * kVectors], value[kKeys * kVectors];
  [[unroll]] for (uint i = 0; i < kKeys * kVectors; ++i) {
    const uint step = min(i / kVectors, uint(paging.page_size - slot.y) - 1);
    key[i] = load_cached(key_rows + step * keys.strides[2], i % kVectors, dim);
    value[i] = load_cached(value_rows + step * values.strides[2], i % kVectors, value_dim);
  }
  if (found.x < 0) {
    [[unroll]] for (uint i = 0; i < kKeys * kVectors; ++i) key[i] = value[i] = Vec8(0);
  }
  [[unroll]] for (uint j = 0; j < kQueries; ++j) {
    float scores[kKeys];
    float top = tops[j];
    [[unroll]] for (uint n = 0; n < kKeys; ++n) {
      float score = 0;
      [[unroll]] for (uint o = 0; o < kVectors; ++o) score += column_of(o) < dim ? dot_of(query[j * kVectors + o], key[n * kVectors + o]) : 0;
      scores[n] = masked(cluster_sum(score, kTeam), j, first + n);
      top = max(top, scores[n]);
    }
    const float fade = exp(tops[j] - top);
    tops[j] = top;
    totals[j] *= fade;
    [[unroll]] for (uint o = 0; o < kVectors; ++o) sums[j * kVectors + o] *= fade;
    [[unroll]] for (uint n = 0; n < kKeys; ++n) {
      const float weight = exp(scores[n] - top);
      totals[j] += weight;
      [[unroll]] for (uint o = 0; o < kVectors; ++o) {
        if (scores[n] != -INFINITY) sums[j * kVectors + o] += weight * value[n * kVectors + o];
      }
    }
  }
}

int64_t partial_at(uint group, uint j, uint i) { return partials.at + 4 * ((int64_t(group) * kQueries + j) * (value_dim + 2) + i); }

void put(uint j, uint i, float sum, float total, float top) {
  total = with_sink(j, total, top);
  store_float(y.dtype, row_of(y, j), i, total == 0 ? 0 : sum / total);
}

void join_teams(bool is_whole) {
  const vec4 highest = workgroup_max(tops), fades = exp(tops - highest);
  totals = workgroup_sum(me % kTeam == 0 ? totals * fades : vec4(0));
  [[unroll]] for (uint k = 0; k < kQueries * kVectors; ++k) {
    const uint j = k / kVectors, first = k % kVectors * 8 * kTeam;
    barrier();
    of_teams[me] = sums[k] * fades[j];
    barrier();
    for (uint i = me; i < 8 * kTeam && first + i < value_dim && exists(j); i += THREADS) {
      float sum = 0;
      [[unroll]] for (uint team = 0; team < kTeams; ++team) sum += of_teams[team * kTeam + i / 8][i / 4 % 2][i % 4];
      if (is_whole) put(j, first + i, sum, totals[j], highest[j]);
      if (!is_whole) AT(Partial, partial_at(group_number(), j, first + i)) = sum;
    }
    if (!is_whole && me < 2) AT(Partial, partial_at(group_number(), j, value_dim + me)) = me == 0 ? highest[j] : totals[j];
  }
}

void join_parts(uint set, uint count) {
  memoryBarrierBuffer();
  barrier();
  if (me == 0) is_last = atomicAdd(AT(Counter, arrivals + 4 * set), 1) == count - 1;
  barrier();
  if (!is_last) return;
  memoryBarrierBuffer();
  if (me == 0) AT(Counter, arrivals + 4 * set) = 0;
  for (uint k = me; k < kQueries * value_dim && exists(k / value_dim); k += THREADS) {
    const uint j = k / value_dim, i = k % value_dim;
    float top = kLowest;
    vec2 total = vec2(0);
    for (uint first = 0; first < count; first += 4) {
      vec3 theirs[4];
      [[unroll]] for (uint n = 0; n < 4; ++n) {
        const uint group = set * parts + min(first + n, count - 1);
        theirs[n] = vec3(AT(Partial, partial_at(group, j, i)), AT(Partial, partial_at(group, j, value_dim + 1)), AT(Partial, partial_at(group, j, value_dim)));
      }
      [[unroll]] for (uint n = 0; n < 4; ++n) {
        const float before = top;
        top = max(top, theirs[n].z);
        total = mix(total, total * exp(before - top) + theirs[n].xy * exp(theirs[n].z - top), bvec2(first + n < count));
      }
    }
    put(j, i, total.x, total.y, top);
  }
}

void attend(uint set, uint part) {
  me = warp_id() * kWarpSize + lane_id();
  uint first = ~0u, last = 0;
  [[unroll]] for (uint j = 0; j < kQueries; ++j) {
    [[unroll]] for (uint o = 0; o < kVectors; ++o) {
      query[j * kVectors + o] = load_some(kAligned, q.dtype, row_of(q, j), start_of_vector(o, dim), dim, 0) * scale;
      sums[j * kVectors + o] = Vec8(0);
    }
    const uvec2 range = exists(j) ? key_range((first_query + j) / group_size) : uvec2(0);
    firsts[j] = range.x, lasts[j] = range.y;
    if (range.y > 0) first = min(first, range.x), last = max(last, range.y);
  }
  // A key goes to the same team whatever the other queries see.
  const uint lowest = min(first, last) / kKeys * kKeys;
  first = lowest / kRound * kRound;
  const uint count = clamp((last - first + least_part - 1) / least_part, 1, parts);
  if (part >= count) return;
  tops = vec4(kLowest);
  totals = vec4(0);
  for (uint key = first + part * kRound; key < last; key += count * kRound) take_keys(key + me / kTeam * kKeys, lowest, last);
  join_teams(count == 1);
  if (count > 1) join_parts(set, count);
}
