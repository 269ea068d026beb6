// causal_conv. A workgroup owns a tile of tokens and channels, and a thread four channels, whose weights it keeps. The
// workgroup first finds the row that each tap meets at each token.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "runs.glsl"

SIZE(0, kTaps);
const uint kTileTokens = 8, kTileChannels = 4 * THREADS;

ARGUMENTS {
  int64_t groups;
  View x;
  View weight;
  View bias;
  View states;
  View y;
  Runs runs;
  uint channels;
  uint height;  // of a tile, in tokens
  bool has_silu;
};

shared int64_t inputs[kTileTokens * kTaps];  // 0 for zeros
shared int to_slots[kTileTokens];
uvec4 own_channels;

int64_t input_of(uint token, uint tap) {
  uint run = 0;
  for (uint end = runs.count; end - run > 1;) {
    const uint middle = (run + end) / 2;
    if (start_of(runs, middle) <= token) run = middle;
    else end = middle;
  }
  const uint row = token - start_of(runs, run) + tap;
  const int slot = checked_slot(runs, index_at(runs.from_slots, run));
  if (row >= kTaps - 1) return x.at + (token + tap - (kTaps - 1)) * x.strides[0];
  return slot < 0 ? 0 : states.at + slot * states.strides[0] + row * states.strides[1];
}

/// Channels lie `stride` bytes apart. A row at 0 has zeros.
vec4 load_channels(int64_t row, int64_t stride) {
  vec4 values = vec4(0);
  if (row != 0) {
    [[unroll]] for (uint i = 0; i < 4; ++i) values[i] = load_float(kF32, row + min(own_channels[i], channels - 1) * stride, 0);
  }
  return values;
}

void store_channels(int64_t row, vec4 values) {
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (own_channels[i] < channels) store_float(kF32, row, own_channels[i], values[i]);
  }
}

void main() {
  if (group_number() >= groups) return;
  const uint across = (channels + kTileChannels - 1) / kTileChannels;
  const uint first = group_number() / across * height, tokens = min(height, runs.tokens - first);
  own_channels = group_number() % across * kTileChannels + ME + uvec4(0, 1, 2, 3) * THREADS;
  vec4 weights[kTaps];
  [[unroll]] for (uint tap = 0; tap < kTaps; ++tap) weights[tap] = load_channels(weight.at + 4 * tap, weight.strides[0]);
  const vec4 biases = load_channels(bias.at, 4);
  // Different warps look these up, so that they wait side by side.
  const uint from_end = THREADS - 1 - ME;
  if (ME < tokens * kTaps) inputs[ME] = input_of(first + ME / kTaps, ME % kTaps);
  if (from_end < tokens) to_slots[from_end] = checked_slot(runs, index_at(runs.to_slots, first + from_end));
  for (uint run = (ME + THREADS / 2) % THREADS; group_number() == 0 && run < runs.count; run += THREADS) check_length(runs, run);
  barrier();
  for (uint t = 0; t < tokens; ++t) {
    vec4 window[kTaps];
    [[unroll]] for (uint tap = 0; tap < kTaps; ++tap) window[tap] = load_channels(inputs[t * kTaps + tap], 4);
    precise vec4 sums = biases;
    [[unroll]] for (uint tap = 0; tap < kTaps; ++tap) sums = fma(weights[tap], window[tap], sums);
    store_channels(y.at + (first + t) * y.strides[0], has_silu ? sums / (1 + exp(-sums)) : sums);
    if (to_slots[t] < 0) continue;
    [[unroll]] for (uint tap = 1; tap < kTaps; ++tap) store_channels(states.at + to_slots[t] * states.strides[0] + (tap - 1) * states.strides[1], window[tap]);
  }
}
