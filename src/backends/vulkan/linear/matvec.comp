// A few tokens times a weight, with the norm before it and the bias, gate, residual or rotation after it. A workgroup
// owns one token and some items, and a team of lanes one item at a time. An item is two rows whose results belong together:
// gate and up, or a rotary pair. The norm's scale is applied to the sums.
//
// For packed quants, every workgroup first rounds the token to 8 bits in shared memory, which is quicker than another
// dispatch. A thread then takes a unit of four runs of 16 columns at a time, which share their bytes.
#version 460
#ifdef INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "paging.glsl"
#include "workgroup.glsl"

DTYPE(0, kX); DTYPE(1, kNormWeight);
OPTION(0, uint, kWeight);
OPTION(1, uint, kUpWeight);  // 0 if there is none
OPTION(2, bool, kAligned);
OPTION(3, bool, kNormalises);
OPTION(4, bool, kHasHeads);
SIZE(5, kRuns);  // room for this many runs of 16 columns
OPTION(6, uint, kActivation);
OPTION(7, uint, kExperts);
OPTION(8, bool, kSharesItems);  // a small dense weight's rows are each spread over a workgroup
SIZE(9, kTeam);  // a whole warp, unless many of its lanes would have no unit
#define kTeams (THREADS / kTeam)
#define kHasExperts (kExperts == 1)  // each token is one choice of an expert
#define kJoins (kExperts == 2)       // a token's choices are one long row, with each padded to a run of 128 columns
#define kIsFloat8 (kWeight % kPacked == kFP8_128)
/// A unit is two whole blocks of 32 nibbles, and otherwise every other run of 128 columns.
#define kTakesBlocks (block_values(kWeight % kPacked) == 32 && kWeight % kPacked != kQ8_0 && (kUpWeight == 0 || kUpWeight == kWeight))
#define kRounds (is_block(kWeight % kPacked) && !kIsFloat8)

ARGUMENTS {
  int64_t groups;
  View x;
  View norm_weight;
  View weight;
  View up_weight;
  View bias;
  View up_bias;
  View residual;
  View y;  // or the cache, with a page table
  View positions;
  View frequencies;
  View expert_ids;  // without them, the tokens take the experts in turn
  View gates;
  Paging paging;
  int64_t codebooks;
  uint experts;
  uint choices_per_row;  // of x, or if they are joined of y
  uint tokens;
  uint rows;
  uint columns;
  uint items;
  uint items_each;
  float eps;
  float limit;
  float magnitude;
  uint dim;
  uint rotary_pairs;
  uint tokens_per_sequence;
  bool interleaved;
};

#include "blocks.glsl"

shared uvec4 rounded[kRuns];
shared vec2 steps_and_totals[kRuns];
/// Of the joined experts.
shared uint first_rows[32];
shared float shares[32];

#ifdef INTEGER_DOT
/// OpSUDot on packed bytes. Written so, it needs no recent compiler.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4452)
int dot_packed(uint signed_bytes, uint unsigned_bytes, spirv_literal int format);
int dot_bytes(uint signed_bytes, uint unsigned_bytes) { return dot_packed(signed_bytes, unsigned_bytes, 0); }
#else
int dot_bytes(uint signed_bytes, uint unsigned_bytes) {
  return int(dot(vec4(ivec4(signed_bytes) << ivec4(24, 16, 8, 0) >> 24), spread(unsigned_bytes)));
}
#endif

/// Threads that lie side by side read side by side.
uint place_of(uint unit, uint i) { return i * (kRuns / 4) + unit; }

void round_run(uint run, mat4 values) {
  const float largest = largest_size(values);
  const float factor = largest < 1e-36 ? 0 : 127 / largest;
  uvec4 bytes;
  int total = 0;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const ivec4 four = ivec4(roundEven(values[i] * factor));
    bytes[i] = four.x & 0xFF | (four.y & 0xFF) << 8 | (four.z & 0xFF) << 16 | four.w << 24;
    total += dot_bytes(bytes[i], 0x01010101u);
  }
  const uint place = kTakesBlocks ? place_of(run / 4, run % 4) : place_of(run / 8 * 2 + run % 2, run / 2 % 4);
  rounded[place] = bytes;
  steps_and_totals[place] = vec2(divide(largest, 127), total);
}

uint padded_columns() { return (columns + 127) / 128 * 128; }

void prepare_joined_input(uint token) {
  const uint first = token * choices_per_row;
  if (ME < choices_per_row) {
    const int64_t expert = load_index(expert_ids, first + ME);
    const bool is_real = check(paging.faults, expert, experts, kExpertId);
    first_rows[ME] = is_real ? uint(expert) * rows : 0;
    shares[ME] = is_real ? load_float(kF32, gates.at, first + ME) : 0;
  }
  for (uint at = 16 * ME; at < choices_per_row * padded_columns(); at += 16 * THREADS) {
    const uint choice = first + at / padded_columns(), column = at % padded_columns();
    if (column < columns)
      round_run(at / 16, load_run(kF32, true, x.at + choice * x.strides[0], column, columns) * load_float(kF32, gates.at, choice));
  }
  barrier();
}

/// Returns the norm's scale.
float prepare_input(int64_t row) {
  float squares = 0;
  for (uint column = 16 * ME; (kRounds || kNormalises) && column < columns; column += 16 * THREADS) {
    mat4 values = load_run(dtype_of(x, kX), kAligned, row, column, columns);
    if (kNormalises) squares += dot(values[0], values[0]) + dot(values[1], values[1]) + dot(values[2], values[2]) + dot(values[3], values[3]);
    if (kNormalises && kRounds) values = matrixCompMult(values, load_run(dtype_of(norm_weight, kNormWeight), kAligned, norm_weight.at, column, columns));
    if (kRounds) round_run(column / 16, values);
  }
  if (kNormalises) return inversesqrt(workgroup_sum(squares) / columns + eps);
  if (kRounds) barrier();
  return 1;
}

/// `input_unit` is its place among the rounded inputs.
float multiply_unit(uint layout_code, int64_t row, uint unit, uint input_unit) {
  const uint values = block_values(layout_code % kPacked);
  float sum = 0;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    // A branch round the end of the row would make each of the four loads wait for the one before.
    const uint column = kTakesBlocks ? unit * 64 + i / 2 * 32 : unit / 2 * 128 + 32 * i;
    const Block b = block_at(layout_code, row, values < 256 ? min(column, columns - 1) : unit / 4 * 256, columns);
    const uint run = kTakesBlocks ? i % 2 : values < 256 ? 2 * i % (values / 16) | unit & 1 : (unit & 2) << 2 | 2 * i | unit & 1;
    const uvec4 quants = quants_of(b, run), inputs = rounded[place_of(input_unit, i)];
    const Line line = line_of(b, run);
    const vec2 given = steps_and_totals[place_of(input_unit, i)];
    float products = dot_bytes(inputs.x, quants.x) + dot_bytes(inputs.y, quants.y) + dot_bytes(inputs.z, quants.z) + dot_bytes(inputs.w, quants.w);
    products = line.zero != 0 ? line.scale * fma(-line.zero, given.y, products) : fma(line.scale, products, -line.min * given.y);
    sum = mix(fma(products, given.x, sum), sum, values < 256 && column >= columns);
  }
  return sum;
}

float multiply_float8(int64_t row, uint column, mat4 inputs) {
  const Block b = block_at(kWeight, row, column, columns);
  const uvec4 codes = words(b, column % 128 / 4);
  float sum = 0;
  [[unroll]] for (int i = 0; i < 4; ++i) sum += dot(e4m3_over_256(codes[i]), inputs[i]);
  return sum * (256 * uintBitsToFloat(rest_word(b, 0)));
}

vec2 multiply(int64_t input_row, uvec2 pair) {
  const uint kSecond = kUpWeight != 0 ? kUpWeight : kWeight;
  const int64_t first = weight.at + pair.x * weight.strides[0];
  const int64_t second = kUpWeight != 0 ? up_weight.at + pair.y * up_weight.strides[0] : weight.at + pair.y * weight.strides[0];
  vec2 sums = vec2(0);
  if (kRounds) {
    const uint units = padded_columns() / 64;
    for (uint unit = lane_id() % kTeam; unit < (kJoins ? choices_per_row * units : units); unit += kTeam) {
      const uint own = kJoins ? unit % units : unit;
      const int64_t further = kJoins ? first_rows[unit / units] * weight.strides[0] : 0;
      sums += vec2(multiply_unit(kWeight, first + further, own, unit), multiply_unit(kSecond, second + further, own, unit));
    }
  } else if (kIsFloat8) {
    for (uint column = 16 * lane_id(); column < columns; column += 16 * kWarpSize) {
      mat4 inputs = load_run(dtype_of(x, kX), kAligned, input_row, column, columns);
      if (kNormalises) inputs = matrixCompMult(inputs, load_run(dtype_of(norm_weight, kNormWeight), kAligned, norm_weight.at, column, columns));
      sums += vec2(multiply_float8(first, column, inputs), multiply_float8(second, column, inputs));
    }
  } else {
    float squares = 0;
    for (uint column = 8 * (kSharesItems ? ME : lane_id()); column < columns; column += 8 * (kSharesItems ? THREADS : kWarpSize)) {
      Vec8 inputs = load_some(kAligned, dtype_of(x, kX), input_row, column, columns, 0);
      if (kSharesItems) squares += dot_of(inputs, inputs);
      if (kNormalises) inputs = matrixCompMult(inputs, load_some(kAligned, dtype_of(norm_weight, kNormWeight), norm_weight.at, column, columns, 0));
      sums += vec2(dot_of(inputs, load_some(kAligned, kWeight, first, column, columns, 0)),
                   dot_of(inputs, load_some(kAligned, kSecond, second, column, columns, 0)));
    }
    if (kSharesItems) {
      const vec4 all = workgroup_sum(vec4(sums, squares, 0));
      return kNormalises ? all.xy * inversesqrt(all.z / columns + eps) : all.xy;
    }
  }
  return kTeam == kWarpSize ? warp_sum(sums) : vec2(cluster_sum(sums.x, kTeam), cluster_sum(sums.y, kTeam));
}

uvec2 rows_of(uint item) {
  if (kUpWeight != 0) return uvec2(item);
  if (kHasHeads && !interleaved && item % (dim / 2) < rotary_pairs) return 2 * item - item % (dim / 2) + uvec2(0, rotary_pairs);
  return min(2 * item + uvec2(0, 1), rows - 1);
}

vec2 load_pair(uint dtype, int64_t at, uvec2 pair) { return vec2(load_float(dtype, at, pair.x), load_float(dtype, at, pair.y)); }

/// What a pair of results needs on its way out. It is fetched before the products, whose loads hide the wait.
struct RowEpilogue {
  int64_t at;  // 0 if they go nowhere
  uvec2 places;
  vec2 added;
  vec2 rotation;
};

RowEpilogue epilogue_of(uint token, uint item, uvec2 pair, uint first_row) {
  RowEpilogue own = RowEpilogue(y.at + token * y.strides[0], pair, vec2(0), vec2(1, 0));
  for (uint i = 0; bias.at != 0 && i < (kJoins ? choices_per_row : 1); ++i)
    own.added += load_pair(bias.dtype, bias.at, (kJoins ? first_rows[i] : first_row) + pair) * (kJoins ? shares[i] : 1);
  if (kHasExperts && kUpWeight != 0) own.added.y = up_bias.at != 0 ? load_float(up_bias.dtype, up_bias.at, first_row + item) : 0;
  if (residual.at != 0) own.added += load_pair(residual.dtype, residual.at + token * residual.strides[0], pair);
  if (!kHasHeads) return own;
  const int64_t position = load_index(positions, token);
  if (item % (dim / 2) < rotary_pairs) {
    sincos_of(float(position) * load_float(kF32, frequencies.at, item % (dim / 2)), own.rotation.x, own.rotation.y);
    own.rotation *= magnitude;
  }
  if (paging.table.at == 0) return own;
  const i64vec2 slot = slot_to_write(paging, token / tokens_per_sequence, position);
  own.at = slot.x < 0 ? 0 : cached_row(y, slot, pair.x / dim);
  own.places %= dim;
  return own;
}

float times_sigmoid(float x, float of) { return x / (1 + exp(-of)); }

/// By the numbers of `kernels::Activation`. The comparisons keep a NaN, as `min` might not.
float activate(float gate, float up) {
  if (kActivation == 0) return times_sigmoid(gate, gate) * up;
  if (kActivation == 1) return 0.5 * gate * (1 + erf_of(gate * 0.70710678)) * up;
  if (kActivation == 2) return times_sigmoid(gate, 1.5957691 * (gate + 0.044715 * gate * gate * gate)) * up;
  const float capped = gate > limit ? limit : gate;
  return times_sigmoid(capped, 1.702 * capped) * ((abs(up) > limit ? sign(up) * limit : up) + 1);
}

/// The arguments of the next few dispatches follow this one's, in lines of 64 bytes.
layout(binding = 0) uniform Window { uvec4 window[256]; };

/// A step's weights push those arguments out of the cache, and each dispatch would wait for memory line by line. GLSL
/// has no prefetch, so a condition that never holds uses the loads, which keeps the compiler from dropping them.
void prefetch_next_arguments() {
  uint bits = 0;
  [[unroll]] for (uint i = 0; i < 8; ++i) bits ^= window[32 * i + ME / 32 * 4].w;
  if (bits == 0x9E3779B9u && tokens == ~0u) report(paging.faults, kCount, bits);
}

void main() {
  if (group_number() + 1 == groups) prefetch_next_arguments();
  if (group_number() + 1 >= groups) return;
  const uint token = group_number() % tokens, first = group_number() / tokens * items_each;
  const int64_t input_row = x.at + (kHasExperts ? token / choices_per_row : token) * x.strides[0];
  const int64_t expert = !kHasExperts ? 0 : expert_ids.at != 0 ? load_index(expert_ids, token) : token % experts;
  if (kJoins) prepare_joined_input(token);
  const float scale = kJoins || kSharesItems ? 1 : prepare_input(input_row);
  const bool is_real = !kHasExperts || check(paging.faults, expert, experts, kExpertId);
  const uint first_row = is_real ? uint(expert) * rows : 0;
  // Teams that meet in a warp or at barriers must all take as many steps, so those with no item left repeat the last.
  const bool is_free = kSharesItems || kFullSubgroups && kTeam == kWarpSize;
  const uint last = min(items, first + items_each);
  const uint end = is_free ? last : first + (last - first + kTeams - 1) / kTeams * kTeams;
  for (uint step = first + (kSharesItems ? 0 : (warp_id() * kWarpSize + lane_id()) / kTeam); step < end; step += kTeams) {
    const uint item = is_free ? step : min(step, last - 1);
    const uvec2 pair = rows_of(item);
    const RowEpilogue own = epilogue_of(token, item, pair, first_row);
    vec2 result = multiply(input_row, first_row + pair) * scale + own.added;
    if (!is_real) result = vec2(0);
    if (kUpWeight != 0) result.x = activate(result.x, result.y);
    if (kHasHeads && own.rotation != vec2(1, 0)) result = result * own.rotation.x + vec2(-result.y, result.x) * own.rotation.y;
    if ((kSharesItems ? ME == 0 : lane_id() % kTeam == 0) && item == step && own.at != 0) {
      const bool is_cached = kHasHeads && paging.table.at != 0;
      store_result(is_cached, y.dtype, own.at, own.places.x, result.x);
      if (pair.x != pair.y) store_result(is_cached, y.dtype, own.at, own.places.y, result.y);
    }
  }
}
