// gated_delta_rule, token by token with the state in registers, by the formulas of `DeltaFactors`. A workgroup owns 32
// rows of one head's state for one run, and a team of neighbouring lanes two of them. Tokens come through shared memory
// in chunks. Each team brings in one token of a chunk, and starts to load it while the chunk before is scanned.
//
// The norm needs all rows of a head. In a decode step, the head's last workgroup to finish applies it. Otherwise it is
// a second dispatch of this shader, in which a team owns one token's head.
#version 460
#define CHOSEN_THREADS
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "runs.glsl"
#include "warp.glsl"

SIZE(0, kTeam);
SIZE(1, kQuads);  // each lane's share of a row
const uint kTeams = 16, kRows = 2 * kTeams, kValues = kRows / kTeam, kRowQuads = kQuads * kTeam;

ARGUMENTS {
  int64_t groups;
  View q;
  View k;
  View v;
  View a;
  View b;
  View rate;
  View a_bias;
  View states;
  View gate;
  View norm_weight;
  View y;
  Runs runs;
  int64_t arrivals;  // a counter for each head of each run, which is zero between dispatches
  uint heads;
  uint key_heads;
  uint key_dim;
  uint value_dim;
  float q_scale;
  float unit_eps;
  float eps;
  bool is_tiled;
  bool scans;
  bool norms;
};

layout(buffer_reference, buffer_reference_align = 8) coherent buffer ResultPair { vec2 value; };
layout(buffer_reference, buffer_reference_align = 16) coherent buffer ResultQuad { vec4 value; };
layout(buffer_reference, buffer_reference_align = 4) coherent buffer Counter { uint value; };

shared vec4 staged_q[kTeams * kRowQuads], staged_k[kTeams * kRowQuads];
shared float staged_v[kTeams * kRows];
shared vec3 staged_factors[kTeams];  // the decay, beta and the overlap
shared int staged_slots[kTeams];
shared bool is_last;

uint team, member, head, first_row;
vec4 state[2 * kQuads];
// The token that this team is loading.
vec4 next_q[kQuads], next_k[kQuads];
float next_v[kValues];
vec2 next_ab;
uvec2 next_slot;

uint quad_of(uint i) { return i * kTeam + member; }
int64_t row_of(View x, uint i, uint j) { return x.at + i * x.strides[0] + j * x.strides[1]; }
int64_t state_row(int slot, uint row) { return row_of(states, slot, head) + (first_row + 2 * team + row) * states.strides[2]; }
bool has_rows() { return first_row + 2 * team < value_dim; }
float team_sum(vec4 x) { return cluster_sum((x.x + x.y) + (x.z + x.w), kTeam); }

/// A row is padded with zeros.
vec4 load_quad(int64_t row, uint i, uint dim) {
  vec4 x = vec4(0);
  if (4 * quad_of(i) < dim) x = uintBitsToFloat(AT(Quad, row + 16 * quad_of(i)));
  return x;
}

void start_loading(uint token) {
  const uint key_head = is_tiled ? head % key_heads : head / (heads / key_heads);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    next_q[i] = load_quad(row_of(q, token, key_head), i, key_dim);
    next_k[i] = load_quad(row_of(k, token, key_head), i, key_dim);
  }
  [[unroll]] for (uint i = 0; i < kValues; ++i) next_v[i] = load_float(kF32, row_of(v, token, head), min(first_row + quad_of(i), value_dim - 1));
  next_ab = vec2(load_float(kF32, row_of(a, token, 0), head), load_float(kF32, row_of(b, token, 0), head));
  next_slot = index_words(runs.to_slots, token);
}

void stage_token(float own_rate, float own_bias) {
  vec4 qq = vec4(0), kk = vec4(0), qk = vec4(0);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    qq = fma(next_q[i], next_q[i], qq);
    kk = fma(next_k[i], next_k[i], kk);
    qk = fma(next_q[i], next_k[i], qk);
  }
  const vec2 scales = vec2(q_scale, 1) * inversesqrt(vec2(team_sum(qq), team_sum(kk)) + unit_eps);
  const float overlap = team_sum(qk) * scales.x * scales.y;
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    staged_q[team * kRowQuads + quad_of(i)] = next_q[i] * scales.x;
    staged_k[team * kRowQuads + quad_of(i)] = next_k[i] * scales.y;
  }
  [[unroll]] for (uint i = 0; i < kValues; ++i) staged_v[team * kRows + quad_of(i)] = next_v[i];
  if (member != 0) return;
  const float step = next_ab.x + own_bias;
  const float softplus = larger(step, 0) + log1p_of(exp(-abs(step)));
  staged_factors[team] = vec3(exp_of(own_rate * softplus), 1 / (1 + exp(-next_ab.y)), overlap);
  staged_slots[team] = checked_slot(runs, index_from(runs.to_slots, next_slot));
}

/// `t` is the token's place in its chunk.
void take_token(uint token, uint t) {
  const vec3 factors = staged_factors[t];
  const int slot = staged_slots[t];
  const vec2 values = vec2(staged_v[t * kRows + 2 * team], staged_v[t * kRows + 2 * team + 1]);
  vec4 key[kQuads];
  mat2x4 times_k = mat2x4(0), times_q = mat2x4(0);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    key[i] = staged_k[t * kRowQuads + quad_of(i)];
    const vec4 query = staged_q[t * kRowQuads + quad_of(i)];
    [[unroll]] for (uint row = 0; row < 2; ++row) {
      times_k[row] = fma(state[2 * i + row], key[i], times_k[row]);
      times_q[row] = fma(state[2 * i + row], query, times_q[row]);
    }
  }
  precise const vec2 deltas = factors.y * fma(vec2(-factors.x), vec2(team_sum(times_k[0]), team_sum(times_k[1])), values);
  precise const vec2 results = fma(vec2(factors.z), deltas, factors.x * vec2(team_sum(times_q[0]), team_sum(times_q[1])));
  [[unroll]] for (uint i = 0; i < 2 * kQuads; ++i) {
    precise const vec4 next = fma(vec4(deltas[i % 2]), key[i / 2], factors.x * state[i]);
    state[i] = next;
  }
  if (member == 0 && has_rows()) AT(ResultPair, row_of(y, token, head) + 4 * (first_row + 2 * team)) = results;
  if (slot < 0 || !has_rows()) return;
  [[unroll]] for (uint i = 0; i < 2 * kQuads; ++i) {
    if (4 * quad_of(i / 2) < key_dim) AT(Quad, state_row(slot, i % 2) + 16 * quad_of(i / 2)) = floatBitsToUint(state[i]);
  }
}

void scan(int64_t from_slot, uint first, uint last) {
  const int slot = checked_slot(runs, from_slot);
  [[unroll]] for (uint i = 0; i < 2 * kQuads; ++i) state[i] = load_quad(state_row(slot, i % 2), i / 2, slot >= 0 && has_rows() ? key_dim : 0);
  const float own_rate = load_float(kF32, rate.at, head), own_bias = load_float(kF32, a_bias.at, head);
  start_loading(min(first + team, last - 1));
  for (; first < last; first += kTeams) {
    stage_token(own_rate, own_bias);
    barrier();
    if (first + kTeams < last) start_loading(min(first + kTeams + team, last - 1));
    for (uint t = 0; t < min(kTeams, last - first); ++t) take_token(first + t, t);
    barrier();
  }
}

bool finishes_last(uint set, uint count) {
  memoryBarrierBuffer();
  barrier();
  if (ME == 0) {
    is_last = atomicAdd(AT(Counter, arrivals + 4 * set), 1) == count - 1;
    if (is_last) AT(Counter, arrivals + 4 * set) = 0;
  }
  barrier();
  memoryBarrierBuffer();
  return is_last;
}

/// A team without a token has a `dim` of 0.
void norm_and_gate(uint token, uint dim) {
  vec4 values[kQuads], gates[kQuads], weights[kQuads], squares = vec4(0);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    values[i] = vec4(0);
    if (4 * quad_of(i) < dim) values[i] = AT(ResultQuad, row_of(y, token, head) + 16 * quad_of(i));
    gates[i] = load_quad(row_of(gate, token, head), i, dim);
    weights[i] = load_quad(norm_weight.at, i, dim);
  }
  [[unroll]] for (uint i = 0; i < kQuads; ++i) squares = fma(values[i], values[i], squares);
  const float scale = inversesqrt(team_sum(squares) / value_dim + eps);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    if (4 * quad_of(i) < dim) AT(ResultQuad, row_of(y, token, head) + 16 * quad_of(i)) = values[i] * scale * weights[i] * (gates[i] / (1 + exp(-gates[i])));
  }
}

void main() {
  if (group_number() >= groups) return;
  const uint me = warp_id() * kWarpSize + lane_id(), parts = scans ? (value_dim + kRows - 1) / kRows : 1;
  const uint set = group_number() / parts, run = set / heads;
  team = me / kTeam, member = me % kTeam, head = set % heads, first_row = group_number() % parts * kRows;
  uint first = run * kTeams, last = min(first + kTeams, runs.tokens);
  if (scans) {
    const int64_t from_slot = index_at(runs.from_slots, run);
    first = start_of(runs, run), last = start_of(runs, run + 1);
    if (head == 0 && first_row == 0 && me == 0) check_length(runs, run);
    if (first >= last) return;
    scan(from_slot, first, last);
    if (!norms || !finishes_last(set, parts)) return;
  }
  for (; first < last; first += kTeams) norm_and_gate(first + team, first + team < last ? value_dim : 0);
}
