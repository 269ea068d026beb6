// Runs the program of `chain`. Small work reads it from the arguments, so that one pipeline serves every chain. With
// SPECIALISED it comes as specialisation constants, and the driver's compiler leaves only its own formulas.
#ifdef SPECIALISED
// The host gives these as a launch's program, from `kFirstProgramConstant` on.
layout(constant_id = 32) const uint kWidth = 1;  // 4 neighbours at once, or 1
layout(constant_id = 33) const uint kDense = 0;  // a bit for each operand whose four neighbours are one access
layout(constant_id = 34) const uint kRepeated = 0;  // and for each that is the same all along a line
layout(constant_id = 35) const uint kInstructions = 0;
#define EACH_INSTRUCTION(F)                                                              \
  F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) \
  F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23) F(24) F(25) F(26) F(27) F(28) F(29) F(30) F(31)
#define DECLARE(i) layout(constant_id = 36 + 2 * i) const uint kLow##i = 0; layout(constant_id = 37 + 2 * i) const uint kHigh##i = 0;
EACH_INSTRUCTION(DECLARE)

/// A function on its own is rough only in a pipeline for its very dtypes, which is so from the same size on.
bool is_rough = false;
#define ROUGH is_rough
#else
const uint kWidth = 1, kDense = 0, kRepeated = 0;
#endif

#include "functions.glsl"

const uint kPrevious = 8, kFirstNumber = 16, kNone = 255;
#ifdef LANE_F64
const uint kLane = kF64;
#else
const uint kLane = kF32;
#endif

i64vec4 coordinates;
T4 previous;
T4 slots[kPrevious];

int64_t address_in(uint operand) {
  return chain.addresses[operand] + coordinates[0] * chain.strides[operand][0] + coordinates[1] * chain.strides[operand][1] +
         coordinates[2] * chain.strides[operand][2] + coordinates[3] * chain.strides[operand][3];
}

T4 load_operand(uint operand, uint dtype) {
  const int64_t at = address_in(operand), step = chain.strides[operand][0];
  if ((kDense >> operand & 1) != 0) return load_four(dtype, at);
  T4 values = T4(load(dtype, at));
  if ((kRepeated >> operand & 1) != 0) return values;
  [[unroll]] for (uint e = 1; e < kWidth; ++e) values[e] = load(dtype, at + e * step);
  return values;
}

void store_operand(uint operand, uint dtype, u64vec4 bits) {
  const int64_t at = address_in(operand), step = chain.strides[operand][0];
  if ((kDense >> operand & 1) != 0) {
    store_four(dtype, at, bits);
  } else {
    [[unroll]] for (uint e = 0; e < kWidth; ++e) store_bits(bytes_of(dtype), at + e * step, bits[e]);
  }
}

T4 take(uint source) {
  if (source >= kFirstNumber) return T4(from_bits(kLane, chain.numbers[source - kFirstNumber]));
  return source == kPrevious ? previous : slots[source % kPrevious];
}

void execute(uint low, uint high) {
  const uint function = low & 255, arity = low >> 8 & 255, slot = high >> 8 & 255, dtype = high >> 16 & 255, operand = high >> 24;
  if (arity == 0) {
    previous = load_operand(operand, dtype);
  } else {
    const T4 a = take(low >> 16 & 255), b = arity > 1 ? take(low >> 24) : T4(0), c = arity > 2 ? take(high & 255) : T4(0);
#ifdef SPECIALISED
    is_rough = dtype == kF16 || dtype == kBf16;
#endif
    u64vec4 bits = u64vec4(0);
    [[unroll]] for (uint e = 0; e < kWidth; ++e) {
      bits[e] = to_bits(dtype, apply(function, a[e], b[e], c[e], false), false);
      previous[e] = from_bits(dtype, bits[e]);
    }
    if (operand != kNone) store_operand(operand, dtype, bits);
  }
  if (slot != kNone) slots[slot % kPrevious] = previous;
}

/// Gives the last results for kWidth elements, which are counted through all lines.
T4 evaluate(int64_t element) {
  coordinates = i64vec4(element, 0, 0, 0);
  [[unroll]] for (uint axis = 1; axis < 4; ++axis) {
    if (axis >= chain.rank) continue;
    coordinates[axis] = quotient(coordinates[axis - 1], chain.sizes[axis - 1]);
    coordinates[axis - 1] -= coordinates[axis] * chain.sizes[axis - 1];
  }
#ifdef SPECIALISED
#define EXECUTE(i) if (i < kInstructions) execute(kLow##i, kHigh##i);
  EACH_INSTRUCTION(EXECUTE)
  is_rough = false;
#else
  for (uint i = 0; i < chain.count; ++i) execute(chain.code[2 * i], chain.code[2 * i + 1]);
#endif
  return previous;
}
