// Attention. A workgroup owns one query of one head, and one part of its keys. For each tile of keys, a thread first
// scores one key, then adds up one octet of a share of the values. A second pass joins the parts.
#version 460
#define THREADS 128
#include "kernel.glsl"
#include "floats.glsl"
#include "paging.glsl"
#include "workgroup.glsl"

DTYPE(1, kKeys);
OPTION(0, bool, kAligned);
OPTION(1, bool, kJoinsParts);
const int kMaxDim = 512;

ARGUMENTS {
  int64_t groups;
  View q;  // [sequences, tokens, heads, dim]
  View keys;
  View values;
  View y;
  View partials;  // [queries, parts, value_dim + 2] of f32: the sums, then the top score and the total
  View positions;
  View lengths;
  View mask;
  Paging paging;
  int64_t offset;
  int64_t window;
  uint tokens;
  uint heads;
  uint share;
  uint dim;
  uint value_dim;
  uint parts;
  float scale;
  bool causal;
  bool has_offset;
};

shared Octet query[kMaxDim / 8];
shared float weights[THREADS];
shared int64_t value_rows[THREADS];  // 0 for a key that is hidden
shared Octet sums[THREADS];

int64_t row_of(View x, uvec3 place) { return x.at + place.x * x.strides[0] + place.y * x.strides[1] + place.z * x.strides[2]; }

/// The keys that a query sees, the mask aside.
uvec2 key_range(uvec3 place) {
  int64_t last = paging.table_width * paging.page_size;
  int64_t position;
  if (positions.at != 0) {
    position = load_index(positions, int64_t(place.x) * tokens + place.y);
    if (position < 0 || !check(paging.faults, position, last, kCachePosition)) return uvec2(0);
  } else {
    if (lengths.at != 0) {
      if (!check(paging.faults, load_index(lengths, place.x), last + 1, kKeyLength)) return uvec2(0);
      last = load_index(lengths, place.x);
    }
    position = place.y + (has_offset ? offset : last - tokens);
  }
  if (causal) last = min(last, position + 1);
  const int64_t first = window > 0 && position >= window ? position - window + 1 : 0;
  return first < last ? uvec2(first, last) : uvec2(0);
}

float score_key(uvec3 place, uint key) {
  float bias = 0;
  if (mask.at != 0) {
    const int64_t at = row_of(mask, place) + key * mask.strides[3];
    if (mask.dtype == kBool) bias = load_bits(1, at) != 0 ? 0 : -INFINITY;
    if (mask.dtype != kBool) bias = load_float(mask.dtype, at, 0);
    if (bias == -INFINITY) return bias;
  }
  const i64vec2 slot = max(find_slot(paging, place.x, key), 0l);
  const int64_t row = cached_row(keys, slot, place.z / share);
  value_rows[ME] = cached_row(values, slot, place.z / share);
  float product = 0;
  for (uint i = 0; i < dim; i += 8) product += dot_of(query[i / 8], load_some(kAligned, dtype_of(keys, kKeys), row, i, dim, 0));
  return product * scale + bias;
}

float relative(float score, float top) { return score == -INFINITY ? 0 : exp(score - top); }

void join_parts(uvec3 place) {
  const int64_t first = int64_t(group_number()) * parts * (value_dim + 2);
  float top = -INFINITY;
  for (uint part = 0; part < parts; ++part) top = max(top, load_float(kF32, partials.at, first + part * (value_dim + 2) + value_dim));
  for (uint i = ME; i < value_dim; i += THREADS) {
    vec2 total = vec2(0);
    for (uint part = 0; part < parts; ++part) {
      const int64_t at = partials.at + 4 * (first + part * (value_dim + 2));
      total += relative(load_float(kF32, at, value_dim), top) * vec2(load_float(kF32, at, i), load_float(kF32, at, value_dim + 1));
    }
    store_float(y.dtype, row_of(y, place), i, total.y == 0 ? 0 : total.x / total.y);
  }
}

void attend(uvec3 place, uint part) {
  if (8 * ME < dim) query[ME] = load_some(kAligned, q.dtype, row_of(q, place), 8 * ME, dim, 0);
  const uvec2 range = key_range(place);
  const uint octets = (value_dim + 7) / 8, shares = THREADS / octets;
  float top = -INFINITY, total = 0;
  Octet sum = Octet(0);
  for (uint first = range.x + part * THREADS; first < range.y; first += parts * THREADS) {
    barrier();
    value_rows[ME] = 0;
    float score = -INFINITY;
    if (first + ME < range.y) score = score_key(place, first + ME);
    const float before = top;
    top = max(top, workgroup_max(score));
    weights[ME] = relative(score, top);
    total = total * relative(before, top) + workgroup_sum(weights[ME]);
    sum *= relative(before, top);
    for (uint key = ME / octets; key < min(THREADS, range.y - first) && ME < shares * octets; key += shares) {
      if (value_rows[key] != 0) sum += weights[key] * load_some(kAligned, dtype_of(keys, kKeys), value_rows[key], ME % octets * 8, value_dim, 0);
    }
  }
  sums[ME] = sum;
  barrier();
  if (ME >= octets) return;
  for (uint other = 1; other < shares; ++other) sum += sums[ME + other * octets];
  if (parts == 1) {
    store_some(kAligned, y.dtype, row_of(y, place), 8 * ME, value_dim, total == 0 ? Octet(0) : sum / total);
    return;
  }
  const int64_t at = partials.at + 4 * int64_t(group_number()) * (value_dim + 2);
  store_some(false, kF32, at, 8 * ME, value_dim, sum);
  if (ME < 1) store_some(false, kF32, at, value_dim, value_dim + 2, Octet(vec4(top, total, 0, 0), vec4(0)));
}

void main() {
  if (group_number() >= groups) return;
  const uint number = kJoinsParts ? group_number() : group_number() / parts;
  const uvec3 place = uvec3(number / heads / tokens, number / heads % tokens, number % heads);
  if (kJoinsParts) join_parts(place);
  if (!kJoinsParts) attend(place, group_number() % parts);
}
