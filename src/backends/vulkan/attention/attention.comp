// Attention: which queries a workgroup owns, and which keys they see. They share a key head. The work itself has two
// forms.
//
// attention_matrix_units.spv is the second compiled, for builds whose glslc is too old for it. After a change, copy it
// from the build.
#version 460
#ifdef MATRIX_UNITS
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define THREADS 128
#else
#define CHOSEN_THREADS
#endif
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "paging.glsl"

DTYPE(1, kCache);  // always given for an 8-bit cache
OPTION(0, bool, kAligned);
OPTION(1, bool, kMasked);
SIZE(2, kQueries);
SIZE(3, kKeys);  // they lie in one page
SIZE(4, kTeam);
SIZE(5, kVectors);
OPTION(6, bool, kCapped);
OPTION(7, bool, kFlat);
SIZE(8, kDim);  // only for the matrix units
const float kLowest = -3.402823466e38;

ARGUMENTS {
  int64_t groups;
  View q;  // [sequences, tokens, heads, dim]
  View keys;
  View values;
  View y;
  View partials;  // [groups, queries, value_dim + 2] of f32: the sums, then the top score and the total
  View positions;
  View lengths;
  View mask;
  View sinks;
  View starts;
  Paging paging;
  int64_t arrivals;  // a counter for each set of queries, which is zero between dispatches
  int64_t offset;
  int64_t window;
  uint sequences;
  uint tokens;
  uint tiles;  // for each key head, as `AttentionView` counts them
  uint kv_heads;
  uint group_size;
  uint dim;
  uint value_dim;
  uint parts;
  uint least_part;
  float scale;
  float softcap;
  bool causal;
  bool has_offset;
};

uint me, sequence, kv_head, first_query, end_query;

bool exists(uint j) { return first_query + j < end_query; }

int64_t row_of(View x, uint j) {
  const uint number = min(first_query + j, end_query - 1);
  return x.at + (kFlat ? 0 : sequence) * x.strides[0] + number / group_size * x.strides[1] + (kv_head * group_size + number % group_size) * x.strides[2];
}

/// The keys that a token sees, the mask aside.
uvec2 key_range(uint token) {
  int64_t last = paging.table_width * paging.page_size;
  int64_t position;
  if (positions.at != 0) {
    position = load_index(positions, int64_t(kFlat ? 0 : sequence) * tokens + token);
    if (position < 0 || !check(paging.faults, position, last, kCachePosition)) return uvec2(0);
  } else {
    if (lengths.at != 0) {
      if (!check(paging.faults, load_index(lengths, sequence), last + 1, kKeyLength)) return uvec2(0);
      last = load_index(lengths, sequence);
    }
    position = token + (has_offset ? offset : last - tokens);
  }
  if (causal) last = min(last, position + 1);
  const int64_t first = window > 0 && position >= window ? position - window + 1 : 0;
  return first < last ? uvec2(first, last) : uvec2(0);
}

/// What a query's sums are divided by, or 0 if its result is zero.
float with_sink(uint j, float total, float top) {
  const float sink = sinks.at == 0 ? 0 : exp(load_float(kF32, sinks.at, kv_head * group_size + (first_query + j) % group_size) - top);
  return total == 0 || isinf(sink) ? 0 : total + sink;
}

uint start_of(uint s) { return s == 0 ? 0 : s == sequences ? tokens : uint(clamp(load_index(starts, s), 0l, int64_t(tokens))); }
uint first_tile_of(uint s) { return start_of(s) * group_size / kQueries + s; }

void find_tile(uint number) {
  sequence = number % sequences;
  first_query = number / sequences * kQueries;
  end_query = tokens * group_size;
  if (!kFlat) return;
  sequence = 0;
  for (uint high = sequences; high - sequence > 1;) {
    const uint middle = (sequence + high) / 2;
    if (first_tile_of(middle) <= number) sequence = middle;
    else high = middle;
  }
  first_query = start_of(sequence) * group_size + (number - first_tile_of(sequence)) * kQueries;
  end_query = start_of(sequence + 1) * group_size;
  // There are at least as many tiles as sequences.
  if (number == 0) check(paging.faults, load_index(starts, 0), 1, kCount);
  if (number < sequences) check(paging.faults, load_index(starts, number + 1) - load_index(starts, number), tokens + 1, kCount);
  if (number + 1 == sequences) check(paging.faults, load_index(starts, sequences) - tokens, 1, kCount);
}

#ifdef MATRIX_UNITS
#include "attend_on_matrix_units.glsl"
#else
#include "attend_in_teams.glsl"
#endif

void main() {
  if (group_number() >= groups) return;
  const uint set = group_number() / parts;
  kv_head = set % kv_heads;
  find_tile(tiles - 1 - set / kv_heads);  // The last tokens see the most keys, so they start first.
  if (exists(0)) attend(set, group_number() % parts);
}
