// The block formats of block_formats.inl. A block has a body of whole quads, and a rest of less than one. A file has the
// rest first, but last in the k formats, aligned to 2 bytes at most. A packed row has all its bodies first.
// Include this after the arguments, which must have the address `codebooks`.
//
// A driver inlines every call of every format before it sees which format a pipeline has. So the loads below are small
// and have one exit each: there are a hundred copies of them in each use of a block.
const uint kLowNibbles = 0x0F0F0F0Fu;

/// A weight's dtype, with this bit set if it is packed.
const uint kPacked = 128;

struct Block {
  uint format;
  uint bytes;
  bool is_packed;
  int64_t body;
  int64_t rest;
};

/// The block of a row that holds `column`.
Block block_at(uint layout_code, int64_t row, uint column, uint columns) {
  const uint format = layout_code % kPacked, values = block_values(format), index = column / values;
  const uint bytes = block_bytes(format), rest = bytes % 16, body = bytes - rest;
  if (layout_code >= kPacked) return Block(format, bytes, true, row + index * body, row + (columns / values * body + index * rest));
  const int64_t at = row + index * bytes;
  const bool is_rest_last = format == kQ2_K || format == kQ3_K || format == kQ6_K;
  return is_rest_last ? Block(format, bytes, false, at, at + body) : Block(format, bytes, false, at + rest, at);
}

/// A word of a block of so many bytes.
uint word_at(const uint bytes, const bool is_aligned, const int64_t at) {
  uint word;
  if (is_aligned) word = AT(Word, at);
  else if (bytes % 2 == 0) word = uint(AT(Half, at)) | uint(AT(Half, at + 2)) << 16;
  else word = uint(AT(Byte, at)) | uint(AT(Byte, at + 1)) << 8 | uint(AT(Byte, at + 2)) << 16 | uint(AT(Byte, at + 3)) << 24;
  return word;
}

/// The body's words `i` to `i + 3`.
uvec4 words(const Block b, const uint i) {
  const int64_t at = b.body + 4 * i;
  uvec4 four;
  if (b.is_packed) four = AT(Quad, at);
  else [[unroll]] for (int k = 0; k < 4; ++k) four[k] = word_at(b.bytes, false, at + 4 * k);
  return four;
}

uint body_word(const Block b, const uint i) { return word_at(b.bytes, b.is_packed, b.body + 4 * i); }
uint rest_word(const Block b, const uint byte) { return word_at(b.bytes, b.is_packed && b.bytes % 4 == 0, b.rest + byte); }
float rest_half(Block b, uint byte) { return unpackHalf2x16(uint(AT(Half, b.rest + byte))).x; }

uvec4 pairs_of_256(Block b, uint first, uint run) { return words(b, first + run / 8 * 8 + run % 2 * 4) >> run / 2 % 4 * 2 & 0x03030303u; }
uvec4 bits_of_256(Block b, uint first, uint run) { return words(b, first + run % 2 * 4) >> run / 2 & 0x01010101u; }
uvec4 nibbles_of_256(Block b, uint first, uint run) { return words(b, first + run / 4 * 8 + run % 2 * 4) >> run / 2 % 2 * 4 & kLowNibbles; }
uvec4 nibbles_of_32(Block b, uint run) { return words(b, 0) >> run * 4 & kLowNibbles; }

uvec4 five_bits_of_32(Block b, uint byte, uint run) {
  const uvec4 fifths = uvec4(rest_word(b, byte) >> 16 * run) >> uvec4(0, 4, 8, 12) & 0xFu;
  return nibbles_of_32(b, run) | fifths * 0x02040810u & 0x10101010u;
}

/// value = scale * (quant - zero) - min
struct Line {
  float scale;
  float zero;
  float min;
};

uint byte_of(uint four, uint index) { return four >> 8 * (index % 4) & 0xFFu; }

#include "codebook_blocks.glsl"

/// The unsigned quants of a block's `run`-th 16 values, one in each byte.
uvec4 quants_of(Block b, uint run) {
  switch (b.format) {
    case kQ4_0:
    case kQ4_1: return nibbles_of_32(b, run);
    case kQ5_0: return five_bits_of_32(b, 2, run);
    case kQ5_1: return five_bits_of_32(b, 4, run);
    case kQ8_0: return words(b, 4 * run) ^ 0x80808080u;
    case kQ2_K: return pairs_of_256(b, 4, run);
    case kQ3_K: return pairs_of_256(b, 8, run) | bits_of_256(b, 0, run) << 2;
    case kQ4_K: return nibbles_of_256(b, 4, run);
    case kQ5_K: return nibbles_of_256(b, 12, run) | bits_of_256(b, 4, run) << 4;
    case kQ6_K: return words(b, run / 8 * 16 + run % 4 * 4) >> run / 4 % 2 * 4 & kLowNibbles | pairs_of_256(b, 32, run) << 4;
  }
  return coded_quants(b, run);
}

Line line_of(Block b, uint run) {
  switch (b.format) {
    case kQ4_0: return Line(rest_half(b, 0), 8, 0);
    case kQ5_0: return Line(rest_half(b, 0), 16, 0);
    case kQ8_0: return Line(rest_half(b, 0), 128, 0);
    case kQ4_1:
    case kQ5_1: return Line(unpackHalf2x16(rest_word(b, 0)).x, 0, -unpackHalf2x16(rest_word(b, 0)).y);
    case kQ6_K: return Line(rest_half(b, 0) * bitfieldExtract(int(body_word(b, 48 + run / 4)), int(run % 4 * 8), 8), 32, 0);
    case kQ3_K: {
      const uint four = rest_word(b, run / 4 % 2 * 4) >> run / 8 * 4 & kLowNibbles | (rest_word(b, 8) >> run / 4 * 2 & 0x03030303u) << 4;
      return Line(rest_half(b, 12) * (int(byte_of(four, run)) - 32), 4, 0);
    }
    case kQ2_K: {
      const uint codes = byte_of(body_word(b, run / 4), run);
      const vec2 factors = unpackHalf2x16(rest_word(b, 0)) * vec2(codes & 15, codes >> 4);
      return Line(factors.x, 0, factors.y);
    }
    case kQ4_K:
    case kQ5_K: {
      const uvec4 header = words(b, 0);
      const uvec2 fours = run < 8 ? header.yz & 0x3F3F3F3Fu : header.ww >> uvec2(0, 4) & kLowNibbles | header.yz >> 2 & 0x30303030u;
      const vec2 factors = unpackHalf2x16(header.x) * vec2(byte_of(fours.x, run / 2), byte_of(fours.y, run / 2));
      return Line(factors.x, 0, factors.y);
    }
  }
  return coded_line(b, run);
}

vec4 spread(uint four) { return vec4(uvec4(four) >> uvec4(0, 8, 16, 24) & 0xFFu); }

/// The largest magnitude. By their bits, a NaN is the largest of all.
float largest_size(mat4 values) {
  uvec4 four = uvec4(0);
  [[unroll]] for (int i = 0; i < 4; ++i) four = max(four, floatBitsToUint(values[i]) & 0x7FFFFFFFu);
  return uintBitsToFloat(max(max(four.x, four.y), max(four.z, four.w)));
}

/// The 16 values of a dense row from `column` on. The row may end before them.
mat4 load_run(uint dtype, bool aligned, int64_t row, uint column, uint columns) {
  const Vec8 first = load_some(aligned, dtype, row, column, columns, 0);
  const Vec8 second = load_some(aligned, dtype, row, column + 8, columns, 0);
  return mat4(first[0], first[1], second[0], second[1]);
}

/// The same for a row that may be in a block format.
mat4 weights_at(uint layout_code, bool aligned, int64_t row, uint column, uint columns) {
  if (!is_block(layout_code % kPacked)) return load_run(layout_code, aligned, row, column, columns);
  const Block b = block_at(layout_code, row, column, columns);
  const uint run = column % block_values(b.format) / 16;
  mat4 values;
  if (b.format == kFP8_128) {
    const uvec4 codes = words(b, 4 * run);
    [[unroll]] for (int i = 0; i < 4; ++i) values[i] = from_e4m3(codes[i]) * uintBitsToFloat(rest_word(b, 0));
    return values;
  }
  const uvec4 quants = quants_of(b, run);
  const Line line = line_of(b, run);
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = line.scale * (spread(quants[i]) - line.zero) - line.min;
  return values;
}
