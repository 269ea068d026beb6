// The block formats, as block_formats.inl describes them: a run of words, and perhaps one loose f16. A packed block has
// its words first and is padded to whole words, where a file's is aligned only to 2 bytes.
const uint kQ4_0 = 13, kQ4_1 = 14, kQ5_0 = 15, kQ5_1 = 16, kQ8_0 = 17;
const uint kQ2_K = 18, kQ3_K = 19, kQ4_K = 20, kQ5_K = 21, kQ6_K = 22;
const uint kLowNibbles = 0x0F0F0F0Fu;

/// A weight's dtype, with this bit set if it is packed.
const uint kPacked = 32;

struct Block {
  uint format;
  bool is_packed;
  int64_t words_at;
  int64_t half_at;
};

uint block_values(uint format) { return format >= kQ2_K ? 256 : 32; }

/// The block of a row that holds `column`.
Block block_at(uint layout_code, int64_t row, uint column) {
  const uint kWords[10] = {4, 5, 5, 6, 8, 21, 27, 36, 44, 52};
  const uint format = layout_code % kPacked, bytes = 4 * kWords[min(format - kQ4_0, 9)];
  const bool is_packed = layout_code >= kPacked;
  const bool half_first = format == kQ4_0 || format == kQ5_0 || format == kQ8_0;
  const bool has_half = half_first || format == kQ3_K || format == kQ6_K;
  const int64_t at = row + column / block_values(format) * (bytes + (!has_half ? 0 : is_packed ? 4 : 2));
  return half_first && !is_packed ? Block(format, false, at + 2, at) : Block(format, is_packed, at, at + bytes);
}

uint word(Block b, uint i) {
  if (b.is_packed) return AT(Word, b.words_at + 4 * i);
  return uint(AT(Half, b.words_at + 4 * i)) | uint(AT(Half, b.words_at + 4 * i + 2)) << 16;
}

/// Words `i` to `i + 3`. Two formats are whole multiples of 16 bytes, so packed they load at once.
uvec4 words(Block b, uint i) {
  if (b.is_packed && (b.format == kQ4_K || b.format == kQ5_K)) return AT(Quad, b.words_at + 4 * i);
  return uvec4(word(b, i), word(b, i + 1), word(b, i + 2), word(b, i + 3));
}

uvec4 pairs_of_256(Block b, uint first, uint run) { return words(b, first + run / 8 * 8 + run % 2 * 4) >> run / 2 % 4 * 2 & 0x03030303u; }
uvec4 bits_of_256(Block b, uint first, uint run) { return words(b, first + run % 2 * 4) >> run / 2 & 0x01010101u; }
uvec4 nibbles_of_256(Block b, uint first, uint run) { return words(b, first + run / 4 * 8 + run % 2 * 4) >> run / 2 % 2 * 4 & kLowNibbles; }
uvec4 nibbles_of_32(Block b, uint first, uint run) { return words(b, first) >> run * 4 & kLowNibbles; }

uvec4 five_bits_of_32(Block b, uint first, uint run) {
  const uvec4 fifths = uvec4(word(b, first) >> 16 * run) >> uvec4(0, 4, 8, 12) & 0xFu;
  return nibbles_of_32(b, first + 1, run) | fifths * 0x02040810u & 0x10101010u;
}

/// The unsigned quants of a block's `run`-th 16 values, one in each byte.
uvec4 quants_of(Block b, uint run) {
  switch (b.format) {
    case kQ4_0: return nibbles_of_32(b, 0, run);
    case kQ4_1: return nibbles_of_32(b, 1, run);
    case kQ5_0: return five_bits_of_32(b, 0, run);
    case kQ5_1: return five_bits_of_32(b, 1, run);
    case kQ8_0: return words(b, 4 * run) ^ 0x80808080u;
    case kQ2_K: return pairs_of_256(b, 4, run);
    case kQ3_K: return pairs_of_256(b, 8, run) | bits_of_256(b, 0, run) << 2;
    case kQ4_K: return nibbles_of_256(b, 4, run);
    case kQ5_K: return nibbles_of_256(b, 12, run) | bits_of_256(b, 4, run) << 4;
  }
  return words(b, run / 8 * 16 + run % 4 * 4) >> run / 4 % 2 * 4 & kLowNibbles | pairs_of_256(b, 32, run) << 4;
}

/// value = scale * (quant - zero) - min
struct Line {
  float scale;
  float zero;
  float min;
};

float loose_half(Block b) { return unpackHalf2x16(uint(AT(Half, b.half_at))).x; }
uint byte_of(uint four, uint index) { return four >> 8 * (index % 4) & 0xFFu; }

Line line_of(Block b, uint run) {
  switch (b.format) {
    case kQ4_0: return Line(loose_half(b), 8, 0);
    case kQ5_0: return Line(loose_half(b), 16, 0);
    case kQ8_0: return Line(loose_half(b), 128, 0);
    case kQ4_1:
    case kQ5_1: return Line(unpackHalf2x16(word(b, 0)).x, 0, -unpackHalf2x16(word(b, 0)).y);
    case kQ6_K: return Line(loose_half(b) * bitfieldExtract(int(word(b, 48 + run / 4)), int(run % 4 * 8), 8), 32, 0);
    case kQ3_K: {
      const uint four = word(b, 24 + run / 4 % 2) >> run / 8 * 4 & kLowNibbles | (word(b, 26) >> run / 4 * 2 & 0x03030303u) << 4;
      return Line(loose_half(b) * (int(byte_of(four, run)) - 32), 4, 0);
    }
    case kQ2_K: {
      const uint codes = byte_of(word(b, run / 4), run);
      const vec2 factors = unpackHalf2x16(word(b, 20)) * vec2(codes & 15, codes >> 4);
      return Line(factors.x, 0, factors.y);
    }
  }
  const uvec4 header = words(b, 0);
  const uvec2 fours = run < 8 ? header.yz & 0x3F3F3F3Fu : header.ww >> uvec2(0, 4) & kLowNibbles | header.yz >> 2 & 0x30303030u;
  const vec2 factors = unpackHalf2x16(header.x) * vec2(byte_of(fours.x, run / 2), byte_of(fours.y, run / 2));
  return Line(factors.x, 0, factors.y);
}

vec4 spread(uint four) { return vec4(uvec4(four) >> uvec4(0, 8, 16, 24) & 0xFFu); }

/// The 16 values of a dense row from `column` on. The row may end before them.
mat4 load_run(uint dtype, bool aligned, int64_t row, uint column, uint columns) {
  const Octet first = load_some(aligned, dtype, row, column, columns, 0);
  const Octet second = load_some(aligned, dtype, row, column + 8, columns, 0);
  return mat4(first[0], first[1], second[0], second[1]);
}

/// The same for a row that may be in a block format.
mat4 weights_at(uint layout_code, bool aligned, int64_t row, uint column, uint columns) {
  if (layout_code < kQ4_0) return load_run(layout_code, aligned, row, column, columns);
  const Block b = block_at(layout_code, row, column);
  const uint run = column % block_values(b.format) / 16;
  const uvec4 quants = quants_of(b, run);
  const Line line = line_of(b, run);
  mat4 values;
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = line.scale * (spread(quants[i]) - line.zero) - line.min;
  return values;
}
