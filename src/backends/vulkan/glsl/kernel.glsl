// What every shader starts with. Memory is reached by address, so a tensor may be larger than a storage buffer's range.
// Arguments come in one uniform block that starts with the number of workgroups. The host's struct is generated from
// that block and from the options.
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require

#ifdef CHOSEN_THREADS
layout(local_size_x_id = 14) in;
#define THREADS gl_WorkGroupSize.x
#else
#ifndef THREADS
#define THREADS 256
#endif
layout(local_size_x = THREADS) in;
#endif

#define ARGUMENTS layout(scalar, binding = 0) uniform Arguments
#define ME gl_LocalInvocationIndex

/// A grid has rows, as a device may allow only 65,535 workgroups in one.
uint group_number() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
int64_t thread_number() { return int64_t(group_number()) * THREADS + ME; }

/// Specialisation constant k is the dtype of the k-th tensor, where the work is worth a pipeline of its own.
/// Options have the numbers from 16 on.
const uint kAnyDType = 255;
#define DTYPE(k, name) layout(constant_id = k) const uint name = kAnyDType
#define OPTION(k, type, name) layout(constant_id = 16 + k) const type name = type(0)
#define SIZE(k, name) layout(constant_id = 16 + k) const uint name = 1

/// A software device divides exactly, may not fuse a multiply-add, and compiles slowly.
layout(constant_id = 15) const bool kSoftware = false;

#include "args/dtypes.glsl"

/// A tensor. Its address is 0 if it is absent, and its strides are in bytes.
struct View {
  int64_t at;
  int64_t strides[4];
  uint dtype;
  uint padding;
};

uint dtype_of(View x, uint special) { return special == kAnyDType ? x.dtype : special; }

layout(buffer_reference, scalar, buffer_reference_align = 1) buffer Byte { uint8_t value; };
layout(buffer_reference, scalar, buffer_reference_align = 2) buffer Half { uint16_t value; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Word { uint value; };
layout(buffer_reference, scalar, buffer_reference_align = 8) buffer Pair { uvec2 value; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Quad { uvec4 value; };
/// lavapipe 26 loads from an address that all lanes share even in a branch that none takes, where it may be null. This
/// zero hides from it that they share one.
const uint kUnknownZero = kSoftware ? 1u << 31 : 0;
#define AT(Type, address) Type(uint64_t(address) + (ME & kUnknownZero)).value

uint64_t load_bits(uint bytes, int64_t at) {
  if (bytes == 4) return AT(Word, at);
  if (bytes == 2) return uint(AT(Half, at));
  if (bytes == 1) return uint(AT(Byte, at));
  return packUint2x32(AT(Pair, at));
}

void store_bits(uint bytes, int64_t at, uint64_t bits) {
  if (bytes == 4) AT(Word, at) = uint(bits);
  if (bytes == 2) AT(Half, at) = uint16_t(uint(bits));
  if (bytes == 1) AT(Byte, at) = uint8_t(uint(bits));
  if (bytes == 8) AT(Pair, at) = unpackUint2x32(bits);
}

int64_t integer_from(uint dtype, uint64_t bits) {
  if (dtype == kBool) return bits != 0 ? 1 : 0;
  if (!is_signed(dtype) || dtype == kI64) return int64_t(bits);
  return bitfieldExtract(int(bits), 0, int(8 * bytes_of(dtype)));
}

int64_t load_index(View x, int64_t i) {
  return integer_from(x.dtype, load_bits(bytes_of(x.dtype), x.at + i * bytes_of(x.dtype)));
}

/// Division of numbers that are not negative. It is many times quicker when they fit 32 bits.
int64_t quotient(int64_t value, int64_t divisor) {
  if ((value | divisor) >> 32 == 0) return int64_t(uint(value) / uint(divisor));
  return value / divisor;
}

// The error word is as in fault.hpp.
const uint kTakeIndex = 1, kRopePosition = 3, kCachePosition = 4, kCachePage = 5, kKeyLength = 6;
const uint kExpertId = 7, kExpertRow = 8, kCount = 9, kNanLogits = 12, kNoFiniteLogits = 13;
const int kFaultValueShift = 16;

/// The address of a stream's error word, and the bits of it that name the operator.
struct Faults {
  int64_t word;
  int64_t tag;
};

/// An earlier fault may be the cause of this one, so it stays.
void report(Faults faults, uint fault, int64_t value) {
  const int64_t largest = (1l << 63 - kFaultValueShift) - 1;
  const int64_t kept = clamp(value, -largest, largest);
  if (load_bits(8, faults.word) == 0) store_bits(8, faults.word, uint64_t((kept << kFaultValueShift) + faults.tag + fault));
}

/// Whether `index` is in [0, count). If not, it reports `fault`.
bool check(Faults faults, int64_t index, int64_t count, uint fault) {
  if (index >= 0 && index < count) return true;
  report(faults, fault, index);
  return false;
}
