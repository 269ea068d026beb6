#version 460
// A thread owns one element. Tensors are reached by address, and the workgroups come in rows.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

layout(local_size_x = 256) in;
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Float { float value; };
layout(scalar, binding = 0) uniform Arguments {
  uint64_t x;
  uint64_t y;
  int64_t count;
  float beta;
};

void main() {
  const int64_t group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  const int64_t i = group * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
  if (i >= count) return;
  const float value = Float(x + 4 * uint64_t(i)).value;
  Float(y + 4 * uint64_t(i)).value = value / (1 + exp(-beta * value));
}
